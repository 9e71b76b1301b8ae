package measure

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A counter is one cumulative series with the readings taken of it.
type counter struct {
	labels model.LabelSet
	metric catalog.Metric
	// probed are real samples. The others are the last value before an edge of
	// the report's grid and of the fine one.
	probed, atEdges, atFineEdges []promapi.Point
	// A native histogram has these in their place, until expandNative.
	nativeProbed, nativeAtEdges []promapi.NativePoint
	// lazy says that the series was zero wherever it was looked for in vain.
	lazy bool
}

// readings holds what has been read from one target.
type readings struct {
	*target
	counters       []*counter
	byLabels       map[model.Fingerprint]*counter
	gauges         []*gauge
	configurations []Configuration
	simulated      bool
	// started is the last reading of the process' start time.
	started promapi.Point
	// scrapeBefore gives the time of the last scrape before each fine edge.
	scrapeBefore map[model.Time]model.Time
}

// counter returns the counter that a series belongs to. Prometheus 3 respelled
// le="1" as le="1.0", and both are one counter.
func (d *readings) counter(series model.LabelSet, metric catalog.Metric) *counter {
	if edge, err := strconv.ParseFloat(string(series[model.BucketLabel]), 64); err == nil {
		series[model.BucketLabel] = model.LabelValue(strconv.FormatFloat(edge, 'g', -1, 64))
	}
	key := series.Fingerprint()
	if d.byLabels[key] == nil {
		d.byLabels[key] = &counter{labels: series, metric: metric}
		d.counters = append(d.counters, d.byLabels[key])
	}
	return d.byLabels[key]
}

// probe reads all of a target's counters at the scrapes that its timeline names.
func (r *run) probe(ctx context.Context, d *readings, counters []string, neighbours []*target) error {
	windows := make([]timespan.Span, len(d.probes))
	for i, at := range d.probes {
		windows[i] = timespan.Span{From: at, To: at}.Widen(d.interval / 2).Clip(r.watched())
	}
	names := append(slices.Clip(counters), catalog.ProcessStart, catalog.Simulated)
	for _, m := range catalog.Metrics(catalog.CacheConfig) {
		names = append(names, m.Name)
	}
	selector := promql.Metric(names...).Equal(d.identity)
	var starts []promapi.Point
	for _, window := range timespan.Join(windows, 2*d.interval) {
		window.From-- // A sample on the very edge of the range is wanted too.
		found, err := r.client.Samples(ctx, selector, window)
		if err != nil {
			return err
		}
		for _, s := range found {
			metric, measured := r.names.of(s.Labels)
			switch name := s.Labels[model.MetricNameLabel]; {
			case ownerOf(s.Labels, neighbours) != d.target:
			case measured:
				c := d.counter(s.Labels, metric)
				c.probed, c.nativeProbed = append(c.probed, s.Points...), append(c.nativeProbed, s.Native...)
			case name == catalog.ProcessStart:
				starts = append(starts, s.Points...)
			case name == catalog.Simulated:
				d.simulated = true
			case len(s.Points) > 0:
				d.configurations = append(d.configurations, configurationOf(s))
			}
		}
	}
	for _, c := range d.counters {
		c.probed = d.atProbes(inOrder(c.probed))
	}
	if starts = inOrder(starts); len(starts) > 0 {
		d.started = starts[len(starts)-1]
	}
	d.confirmRestarts(starts)
	return nil
}

func configurationOf(info promapi.Series) Configuration {
	settings := deployment.Pick(info.Labels, catalog.Settings)
	maps.DeleteFunc(settings, func(_ model.LabelName, value model.LabelValue) bool { return value == "None" })
	return Configuration{info.Points[0].T, settings}
}

// atProbes moves each sample to the nearest probe of the same scrape. Series that
// are pushed differ a little in time, and so do the scrapes of a pair of servers.
// Of two samples for one probe, the probe's own stands, or else the later.
func (t *timeline) atProbes(samples []promapi.Point) []promapi.Point {
	moved, lastWasExact := samples[:0], false
	for _, p := range samples {
		i, exact := slices.BinarySearch(t.probes, p.T)
		if i == len(t.probes) || i > 0 && p.T-t.probes[i-1] < t.probes[i]-p.T {
			i--
		}
		if t.sameScrape(t.probes[i], p.T) {
			p.T = t.probes[i]
		}
		if n := len(moved); n == 0 || moved[n-1].T != p.T {
			moved, lastWasExact = append(moved, p), exact
		} else if !lastWasExact {
			moved[n-1], lastWasExact = p, exact
		}
	}
	return moved
}

// confirmRestarts adds what the process says of its own start to the events.
func (t *timeline) confirmRestarts(starts []promapi.Point) {
	startedBy := func(at model.Time) model.Time {
		if i := slices.IndexFunc(starts, func(p promapi.Point) bool { return t.sameScrape(p.T, at) }); i >= 0 {
			return model.Time(starts[i].V * 1000)
		}
		return 0
	}
	for i := range t.events {
		e := &t.events[i]
		e.started = startedBy(e.at)
		// A start time moves a little whenever the clock is set.
		if before := startedBy(e.previous); before != 0 && e.started.Sub(before) > t.interval && e.started > e.previous.Add(-t.interval) {
			e.restarted, e.confirmed = true, true
		}
	}
}

func (t *timeline) sameScrape(a, b model.Time) bool { return a.Sub(b).Abs() < t.interval/2 }

// growth returns what a counter gained in each step of grid.
func (t *timeline) growth(c *counter, points []promapi.Point, grid timespan.Grid) []tally.Value {
	values := make([]tally.Value, grid.Len())
	start := grid.Edges[0]
	events := t.events
	var last *promapi.Point
	for i := range points {
		p := &points[i]
		// e is the last event since the last reading, and restart the last restart.
		var e, restart *event
		for ; len(events) > 0 && events[0].at <= p.T; events = events[1:] {
			if e = &events[0]; e.restarted {
				restart = e
			}
		}
		atEvent := e != nil && e.at == p.T
		// since is the last time at which the series was looked for in vain.
		since := grid.Edges[grid.Index(p.T)]
		if e != nil {
			since = min(max(since, e.at), p.T)
		}

		isFirstAfterRestart := restart == e && atEvent
		isNew := last == nil
		if restart != nil && !isNew {
			// An unconfirmed restart is not believed of a counter that was read right after it and had not fallen.
			isNew = restart.confirmed || p.V < last.V || !isFirstAfterRestart
		}
		switch {
		case p.T <= start:
		case !isNew && p.V >= last.V:
			spread(values, grid, timespan.Span{From: last.T, To: p.T}, p.V-last.V)
		case !isNew:
			spread(values, grid, timespan.Span{From: max(last.T, since), To: p.T}, p.V) // It was reset by itself.
		case atEvent && (e.previous == 0 || e.restarted):
			if t.countsFromZero(*e) {
				spread(values, grid, timespan.Span{From: p.T, To: p.T}, p.V)
			}
		case c.lazy || restart != nil:
			spread(values, grid, timespan.Span{From: since, To: p.T}, p.V)
		}
		if p.T > start {
			values[grid.Index(p.T)].Present = true
		}
		last = p
	}
	return values
}

// stepReadings returns the readings of c for the report's steps, in order. The
// last scrape before an edge stands for the edge, so that every event is counted
// whole and in one step.
func (t *timeline) stepReadings(c *counter, start model.Time) []promapi.Point {
	points := append(make([]promapi.Point, 0, len(c.probed)+len(c.atEdges)), c.probed...)
	if i, _ := slices.BinarySearchFunc(points, start+1, byTime); i > 0 {
		if points = points[i-1:]; t.scraped.Covers(start) {
			points[0].T = start
		}
	}
	for _, p := range c.atEdges {
		if probed, near := t.probedNear(c, p.T); near && probed.T <= p.T {
			p.V = probed.V
		}
		if t.scraped.Covers(p.T) && !t.lingers(c, p) {
			points = append(points, p)
		}
	}
	return inOrder(points)
}

// timedReadings returns the readings of c for peak and low rates, each at the
// true time of its scrape: in a short window one scrape more would be a peak.
// The last rate is carried on to the end of the range.
func (d *readings) timedReadings(c *counter, end model.Time) []promapi.Point {
	points := slices.Clone(c.probed)
	for _, p := range c.atFineEdges {
		at, ok := d.scrapeBefore[p.T]
		if _, near := d.probedNear(c, at); ok && !near && d.scraped.Covers(p.T) && !d.lingers(c, p) {
			points = append(points, promapi.Point{T: at, V: p.V})
		}
	}
	points = inOrder(points)
	if n := len(points); n > 1 && points[n-1].T < end && end.Sub(points[n-1].T) <= d.longestPause() {
		a, b := points[n-2], points[n-1]
		points = append(points, promapi.Point{T: end, V: b.V + max(b.V-a.V, 0)*float64(end-b.T)/float64(b.T-a.T)})
	}
	return points
}

func byTime(p promapi.Point, t model.Time) int { return int(p.T - t) }

// probedNear returns a probed sample that is less than a scrape from a time, the
// earlier if there are two. It overrules any other reading there: a store that
// merges a pair of servers may take that from the other one, and out of order it
// would pass for a reset.
func (t *timeline) probedNear(c *counter, at model.Time) (_ promapi.Point, near bool) {
	within := t.interval - t.interval/20
	i, _ := slices.BinarySearchFunc(c.probed, at.Add(-within), byTime)
	if i == len(c.probed) || c.probed[i].T.Sub(at) > within {
		return promapi.Point{}, false
	}
	return c.probed[i], true
}

// lingers reports whether an edge's reading is the last sample of a process that
// has since been replaced by one that does not have the series yet.
func (t *timeline) lingers(c *counter, edge promapi.Point) bool {
	i, _ := slices.BinarySearchFunc(c.probed, edge.T+1, byTime)
	if i == 0 || c.probed[i-1].V != edge.V || edge.T.Sub(c.probed[i-1].T) > lookback {
		return false
	}
	seen := c.probed[i-1].T
	return slices.ContainsFunc(t.events, func(e event) bool {
		return e.restarted && e.at <= edge.T && e.at > seen
	})
}

// spread adds growth to the steps that span touches, in proportion to time.
func spread(values []tally.Value, grid timespan.Grid, span timespan.Span, growth float64) {
	first, last := grid.Index(span.From+1), grid.Index(span.To)
	if first >= last && span.From >= grid.Edges[0] {
		values[last].V += growth
		return
	}
	for i := first; i <= last; i++ {
		values[i].V += growth * float64(grid.At(i).Clip(span).Duration()) / float64(span.Duration())
		values[i].Present = true
	}
}
