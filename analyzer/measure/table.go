package measure

import (
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promapi"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A table holds what each series of one target did in each step.
type table struct {
	grid   timespan.Grid
	labels []model.LabelSet
	rows   [][]tally.Value
}

// scrapedSeconds returns how long the target was scraped in each step.
func (d *readings) scrapedSeconds(grid timespan.Grid) []float64 {
	seconds, spans := make([]float64, grid.Len()), d.presence(d.scraped, grid.Whole()).Scraped
	for i := range seconds {
		seconds[i] = spans.Inside(grid.At(i)).Duration().Seconds()
	}
	return seconds
}

// tabulate turns readings into a table on the report's grid.
func (r *run) tabulate(d *readings) table {
	t, scraped, lives := table{grid: r.grid}, d.scrapedSeconds(r.grid), lifetimes(d.counters)
	d.markLazy()
	for _, c := range d.counters {
		points := d.stepReadings(c, r.Span.From)
		row := d.growth(c, points, r.grid)
		if c.labels[model.BucketLabel] != "" {
			dropPartSteps(row, c, lives[c.histogram()], r.grid)
		} else if c.lazy && c.metric.Signal.Kind == catalog.Counter && len(points) > 0 {
			// Only a restart takes a series back to being absent at zero.
			last := points[len(points)-1].T
			restarted := slices.ContainsFunc(d.events, func(e event) bool { return e.restarted && e.at > last })
			for i := range row {
				wasZero := scraped[i] > 0 && (restarted || r.grid.Edges[i] < last)
				row[i].Present = row[i].Present || wasZero
			}
		}
		t.labels, t.rows = append(t.labels, c.labels), append(t.rows, row)
	}
	for _, g := range d.gauges {
		for i := range g.steps {
			g.steps[i].Seconds = scraped[i]
		}
		t.labels, t.rows = append(t.labels, g.labels), append(t.rows, g.steps)
	}
	return t
}

// tabulateFine gives the token counters on the fine grid.
func (r *run) tabulateFine(d *readings) table {
	t := table{grid: r.fine}
	for _, c := range d.counters {
		if isThroughput(c.metric) {
			t.labels, t.rows = append(t.labels, c.labels), append(t.rows, d.growth(c, d.timedReadings(c, r.Span.To), r.fine))
		}
	}
	return t
}

// markLazy decides which series count from zero when they appear. A metric that
// any request creates, and that is missing from an engine that has long been
// busy, was dropped by the scrape; it appears with its whole past.
func (d *readings) markLazy() {
	const longBusy = 100_000 // Output tokens.
	born := map[string]model.Time{}
	for _, c := range d.counters {
		for _, points := range [][]promapi.Point{c.probed, c.atEdges} {
			if at, seen := born[c.metric.Name]; len(points) > 0 && (!seen || points[0].T < at) {
				born[c.metric.Name] = points[0].T
			}
		}
	}
	reference := d.byLabels[d.references[0].labels.Fingerprint()]
	for _, c := range d.counters {
		signal := c.metric.Signal
		c.lazy = c.metric.Term.Lazy || signal.Kind == catalog.Histogram
		comesWithAnyRequest := signal.Kind == catalog.Histogram || signal == catalog.Requests || signal == catalog.HTTPRequests
		if reference != nil && comesWithAnyRequest {
			busy := func(p promapi.Point) bool { return p.T < born[c.metric.Name] && p.V > longBusy }
			c.lazy = c.lazy && !slices.ContainsFunc(reference.probed, busy) && !slices.ContainsFunc(reference.atEdges, busy)
		}
	}
}

// histogram is the same for all buckets of one histogram. A target can have several
// under one name, as a tap has before and after it learns its engine's model.
func (c *counter) histogram() model.Fingerprint {
	labels := c.labels.Clone()
	delete(labels, model.BucketLabel)
	return labels.Fingerprint()
}

// lifetimes returns the times at which each histogram was probed.
func lifetimes(counters []*counter) map[model.Fingerprint][]promapi.Point {
	lives := map[model.Fingerprint][]promapi.Point{}
	for _, c := range counters {
		if c.labels[model.BucketLabel] == "+Inf" {
			lives[c.histogram()] = c.probed
		}
	}
	return lives
}

// dropPartSteps removes a bucket from the steps in which its histogram was seen
// without it, as after a restart with other edges. It counted only a part of them.
func dropPartSteps(row []tally.Value, bucket *counter, histogram []promapi.Point, grid timespan.Grid) {
	if len(bucket.probed) == len(histogram) {
		return
	}
	for _, p := range histogram {
		if _, seen := slices.BinarySearchFunc(bucket.probed, p.T, byTime); !seen && p.T > grid.Edges[0] {
			row[grid.Index(p.T)].Present = false
		}
	}
}

// tally returns each owner's steps. It leaves empty those that do not count.
func (t table) tally(owners attribution, counts func(timespan.Span) bool, derive bool) map[owner][]tally.Tally {
	reader := tally.NewReader(catalog.EngineSignals, t.labels)
	all, columns := map[owner][]tally.Tally{}, map[owner][]tally.Value{}
	for i := range t.grid.Len() {
		step := t.grid.At(i)
		if !counts(step) {
			continue
		}
		var present []owner
		for j, row := range t.rows {
			if !row[i].Present {
				continue
			}
			o, wanted := owners(t.labels[j], step)
			if !wanted {
				continue
			}
			if !slices.Contains(present, o) {
				if present = append(present, o); columns[o] == nil {
					columns[o], all[o] = make([]tally.Value, len(t.rows)), make([]tally.Tally, t.grid.Len())
				}
				clear(columns[o])
			}
			columns[o][j] = row[i]
		}
		for _, o := range present {
			if all[o][i] = reader.Read(columns[o]); derive {
				figure.Derive(&all[o][i])
			}
		}
	}
	return all
}
