package tally

import "gpubooster/internal/catalog"

// Columns hold a row of tallies in little memory, for the many replicas of a fleet.
// They keep seven digits of each number and no buckets, so they give means and no percentiles.
type Columns struct {
	length   int
	counters map[*catalog.Signal][]float32
	// Each gauge has its integral, seconds and maximum, and each histogram its sum and count.
	gauges     map[*catalog.Signal][][3]float32
	histograms map[*catalog.Signal][][2]float32
}

// NewColumns returns a row of so many empty tallies.
func NewColumns(length int) *Columns { return &Columns{length: length} }

func column[V any](m *map[*catalog.Signal][]V, signal *catalog.Signal, length int) []V {
	if (*m)[signal] == nil {
		set(m, signal, make([]V, length))
	}
	return (*m)[signal]
}

// Add adds t to the tally at index i.
func (c *Columns) Add(i int, t Tally) {
	for signal, n := range t.Counters {
		column(&c.counters, signal, c.length)[i] += float32(n)
	}
	for signal, g := range t.Gauges {
		cell := &column(&c.gauges, signal, c.length)[i]
		*cell = [3]float32{cell[0] + float32(g.Integral), cell[1] + float32(g.Seconds), max(cell[2], float32(g.Max))}
	}
	for signal, h := range t.Histograms {
		cell := &column(&c.histograms, signal, c.length)[i]
		*cell = [2]float32{cell[0] + float32(h.Sum), cell[1] + float32(h.Summed)}
	}
}

// Merge adds all of o's tallies to c's.
func (c *Columns) Merge(o *Columns) {
	for i := range c.length {
		c.Add(i, o.Sum(i))
	}
}

// Sum adds up the tallies at some indexes.
func (c *Columns) Sum(indexes ...int) (t Tally) {
	for signal, cells := range c.counters {
		var n float64
		for _, i := range indexes {
			n += float64(cells[i])
		}
		t.Count(signal, n)
	}
	for signal, cells := range c.gauges {
		var g Gauge
		for _, i := range indexes {
			g = g.plus(Gauge{float64(cells[i][0]), float64(cells[i][1]), float64(cells[i][2])})
		}
		if g.Seconds > 0 {
			t.AddGauge(signal, g)
		}
	}
	for signal, cells := range c.histograms {
		var h Histogram
		for _, i := range indexes {
			h.Sum, h.Summed = h.Sum+float64(cells[i][0]), h.Summed+float64(cells[i][1])
		}
		h.Count = h.Summed
		t.SetHistogram(signal, h)
	}
	return t
}
