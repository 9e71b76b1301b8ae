// Package tally applies the catalog to numbers. A Reader turns the series of
// one replica into a Tally. Tallies add up over time and over replicas, and
// ratios and quantiles are taken only from the sum.
package tally

import (
	"maps"

	"gpubooster/internal/catalog"
)

// A Tally holds what some replicas did in some time. A signal that none of them
// exported is absent from the maps. The zero value is empty and ready to use.
type Tally struct {
	Counters   map[*catalog.Signal]float64
	Gauges     map[*catalog.Signal]Gauge
	Histograms map[*catalog.Signal]Histogram
}

// A Gauge sums readings, each weighted by the time that it stood for.
type Gauge struct {
	// Integral is the sum of reading × seconds over all series.
	Integral float64
	// Seconds is the sum of those seconds.
	Seconds float64
	// Max is the highest reading of any series.
	Max float64
}

// Mean returns the mean reading of one series.
func (g Gauge) Mean() float64 { return g.Integral / g.Seconds }

func (g Gauge) plus(o Gauge) Gauge {
	return Gauge{g.Integral + o.Integral, g.Seconds + o.Seconds, max(g.Max, o.Max)}
}

// Add adds o to t and keeps no reference to o's maps.
func (t *Tally) Add(o Tally) {
	merge(&t.Counters, o.Counters, func(a, b float64) float64 { return a + b })
	merge(&t.Gauges, o.Gauges, Gauge.plus)
	merge(&t.Histograms, o.Histograms, Histogram.plus)
}

// Count adds n to a counter.
func (t *Tally) Count(signal *catalog.Signal, n float64) {
	set(&t.Counters, signal, t.Counters[signal]+n)
}

// SetHistogram replaces a histogram.
func (t *Tally) SetHistogram(signal *catalog.Signal, h Histogram) { set(&t.Histograms, signal, h) }

// Keep returns the part of t that has the signals for which keep is true.
func (t *Tally) Keep(keep func(*catalog.Signal) bool) Tally {
	return Tally{only(t.Counters, keep), only(t.Gauges, keep), only(t.Histograms, keep)}
}

func only[V any](m map[*catalog.Signal]V, keep func(*catalog.Signal) bool) map[*catalog.Signal]V {
	kept := maps.Clone(m)
	maps.DeleteFunc(kept, func(s *catalog.Signal, _ V) bool { return !keep(s) })
	return kept
}

// Sum adds up tallies.
func Sum(all []Tally) (sum Tally) {
	for _, t := range all {
		sum.Add(t)
	}
	return sum
}

// AddGauge adds readings of one signal to t.
func (t *Tally) AddGauge(signal *catalog.Signal, g Gauge) {
	set(&t.Gauges, signal, t.Gauges[signal].plus(g))
}

func merge[V any](into *map[*catalog.Signal]V, from map[*catalog.Signal]V, plus func(V, V) V) {
	for signal, v := range from {
		set(into, signal, plus((*into)[signal], v))
	}
}

func set[V any](m *map[*catalog.Signal]V, signal *catalog.Signal, v V) {
	if *m == nil {
		*m = map[*catalog.Signal]V{}
	}
	(*m)[signal] = v
}

// Has reports whether any replica exported the signal.
func (t *Tally) Has(signal *catalog.Signal) bool {
	_, counter := t.Counters[signal]
	_, gauge := t.Gauges[signal]
	_, histogram := t.Histograms[signal]
	return counter || gauge || histogram
}

// Ratio returns the growth of one counter over that of another, if both are
// present and the second grew.
func (t *Tally) Ratio(part, whole *catalog.Signal) (float64, bool) {
	p, ok := t.Counters[part]
	if w := t.Counters[whole]; ok && w > 0 {
		return min(p/w, 1), true
	}
	return 0, false
}
