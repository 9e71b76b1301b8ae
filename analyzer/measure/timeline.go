package measure

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// A timeline says when a target was scraped and what happened in between.
type timeline struct {
	interval time.Duration
	// scraped runs from the first to the last sample of each stretch of scrapes.
	scraped timespan.Spans
	// failing is when Prometheus tried to scrape and could not.
	failing timespan.Spans
	// events are in order of time.
	events []event
	// probes are the scrapes at which every counter must be read.
	probes []model.Time
	// newcomer says that other targets were scraped before this one appeared.
	newcomer bool
	// isBalancer says that its pages come from one replica after another.
	isBalancer bool
	// referenceSamples are kept where another target may be the same process.
	referenceSamples []promapi.Point
}

// An event is a scrape that follows a gap, or at which a reference had started anew.
type event struct {
	// at is the scrape and previous the one before it, or 0 for the first.
	at, previous model.Time
	// restarted says that the process is not the one that was scraped before.
	restarted bool
	// value is the references' sum at the scrape, and grown its growth since previous.
	value, grown float64
	// pace is the sum's growth per second just after the scrape.
	pace float64
	// awaited says that scrapes were tried just before.
	awaited bool
	// started is when the process says it started, if it does.
	started model.Time
	// confirmed says that started changed, which proves a restart of every series.
	confirmed bool
}

// longestPause is the longest time between two scrapes that is no gap. One
// missed scrape loses nothing.
func (t *timeline) longestPause() time.Duration { return t.interval * 5 / 2 }

// matters reports whether the target was scraped or missed within span.
func (t *timeline) matters(span timespan.Span) bool {
	return len(t.scraped) > 0 && (t.scraped[len(t.scraped)-1].To > span.From || t.failing.Inside(span).Duration() > 0)
}

// A census counts the samples of one reference in coarse steps, to find the few
// steps whose samples must be fetched.
type census struct {
	counts, resets []float64
	samples        []promapi.Point
}

// resetTests returns expressions that are above zero for a step in which a counter
// fell. The second is for Thanos, whose resets() is always zero. It costs twice
// as much, so it is asked only if the first finds nothing.
func resetTests(counter promql.Selector) []func(step time.Duration) string {
	// The overlap catches a reset that falls between two steps.
	return []func(time.Duration) string{
		func(step time.Duration) string { return over("resets", counter, step+lookback) },
		func(step time.Duration) string {
			return over("increase", counter, step+lookback) + " > bool " + over("delta", counter, step+lookback)
		},
	}
}

// trace fills in the timelines of a batch.
func (r *run) trace(ctx context.Context, b batch) error {
	grid := timespan.NewGrid(r.watched(), stepFor(r.Span, 2*lookback))
	all, byLabels := map[*reference]*census{}, map[model.Fingerprint]*census{}
	for _, t := range b.targets {
		for _, p := range t.references {
			all[p] = &census{counts: make([]float64, grid.Len()), resets: make([]float64, grid.Len())}
			byLabels[p.labels.Fingerprint()] = all[p]
		}
	}
	for _, name := range referenceNames(b.targets...) {
		selector := r.selectBatch(b).Named(name).OneOf(model.BucketLabel, "", "+Inf")
		fill := func(write func(time.Duration) string, into func(*census) []float64) (highest float64, err error) {
			found, err := r.client.Steps(ctx, grid, write)
			for _, s := range found {
				s.Labels[model.MetricNameLabel] = model.LabelValue(name)
				if c := byLabels[s.Labels.Fingerprint()]; c != nil {
					for _, p := range s.Points {
						into(c)[grid.Index(p.T)], highest = p.V, max(highest, p.V)
					}
				}
			}
			return highest, err
		}
		count := func(w time.Duration) string { return over("count_over_time", selector, w) }
		if _, err := fill(count, func(c *census) []float64 { return c.counts }); err != nil {
			return err
		}
		if !isCumulative(r.names[name]) {
			continue
		}
		for _, test := range resetTests(selector) {
			if highest, err := fill(test, func(c *census) []float64 { return c.resets }); err != nil {
				return err
			} else if highest > 0 {
				break
			}
		}
	}
	for _, t := range b.targets {
		if err := r.traceTarget(ctx, t, grid, all); err != nil {
			return err
		}
		if slices.ContainsFunc(b.targets, func(o *target) bool { return o != t && o.instance() == t.instance() }) {
			t.referenceSamples = all[t.references[0]].samples
		}
	}
	return nil
}

func (r *run) traceTarget(ctx context.Context, t *target, grid timespan.Grid, all map[*reference]*census) error {
	var fetched timespan.Spans
	fetch := func(wanted func(c *census, step int) bool) error {
		var windows []timespan.Span
		for _, p := range t.references {
			for i, n := range all[p].counts {
				if n > 0 && wanted(all[p], i) {
					windows = append(windows, grid.At(i).Widen(lookback).Clip(grid.Whole()))
				}
			}
		}
		missing := timespan.Join(windows, 0).Minus(fetched)
		fetched = fetched.Plus(missing)
		return r.fetchReferences(ctx, t, missing, all)
	}

	// The ends of a reference's life are always needed, and they give the interval.
	if err := fetch(func(c *census, i int) bool {
		return i == 0 || i == grid.Len()-1 || c.counts[i-1] == 0 || c.counts[i+1] == 0
	}); err != nil {
		return err
	}
	t.interval = typicalInterval(t.references, all)
	if err := fetch(func(c *census, i int) bool {
		return c.resets[i] > 0 || c.counts[i]+1.5 < float64(grid.At(i).Duration())/float64(t.interval)
	}); err != nil {
		return err
	}

	for _, p := range t.references {
		var regular timespan.Spans
		for i, n := range all[p].counts {
			if n > 0 {
				regular = append(regular, grid.At(i))
			}
		}
		p.scraped = t.stretches(all[p].samples, timespan.Join(regular, 0).Minus(fetched))
		t.scraped = t.scraped.Plus(p.scraped)
	}
	if len(t.scraped) == 0 {
		return nil
	}
	t.scraped = timespan.Join(t.scraped, t.longestPause())
	if t.isBalancer = isCumulative(t.references[0].metric) && alternates(all[t.references[0]].samples); t.isBalancer {
		return nil
	}
	t.findEvents(all, r.Span)
	if t.dialect() == catalog.Exporter {
		return r.traceRelayed(ctx, t, grid)
	}
	return r.traceFailures(ctx, t)
}

func (r *run) fetchReferences(ctx context.Context, t *target, windows timespan.Spans, all map[*reference]*census) error {
	selector := promql.Metric(referenceNames(t)...).Equal(t.identity).OneOf(model.BucketLabel, "", "+Inf")
	for _, window := range windows {
		found, err := r.client.Samples(ctx, selector, window)
		if err != nil {
			return err
		}
		for _, s := range found {
			if i := slices.IndexFunc(t.references, func(p *reference) bool { return p.labels.Equal(s.Labels) }); i >= 0 {
				c := all[t.references[i]]
				c.samples = append(c.samples, s.Points...)
			}
		}
	}
	for _, p := range t.references {
		all[p].samples = inOrder(all[p].samples)
	}
	return nil
}

// inOrder sorts points by time and keeps the largest value of each time.
func inOrder(points []promapi.Point) []promapi.Point {
	slices.SortFunc(points, func(a, b promapi.Point) int { return cmp.Or(cmp.Compare(a.T, b.T), cmp.Compare(b.V, a.V)) })
	return slices.CompactFunc(points, func(a, b promapi.Point) bool { return a.T == b.T })
}

// typicalInterval returns the usual time between scrapes. If that was changed,
// it returns the longer one, or the rarer scrapes would all be gaps.
func typicalInterval(references []*reference, all map[*reference]*census) time.Duration {
	var pauses []time.Duration
	var steady time.Duration
	for _, p := range references {
		samples, alike := all[p].samples, 0
		for i := 1; i < len(samples); i++ {
			pause := samples[i].T.Sub(samples[i-1].T)
			if pause > lookback+time.Second {
				continue
			}
			if n := len(pauses); n > 0 && (pause-pauses[n-1]).Abs() < pause/10 {
				alike++
			} else {
				alike = 0
			}
			if pauses = append(pauses, pause); alike >= 4 {
				steady = max(steady, pause)
			}
		}
	}
	if len(pauses) == 0 {
		return time.Minute // Prometheus' default.
	}
	slices.Sort(pauses)
	if median := pauses[(len(pauses)-1)/2]; steady < median*3/2 {
		return median
	}
	return steady
}

// stretches joins samples, and the times known to hold regular scrapes, into
// spans without gaps.
func (t *timeline) stretches(samples []promapi.Point, regular timespan.Spans) timespan.Spans {
	spans := slices.Clone(regular)
	for i, p := range samples {
		if i > 0 && p.T.Sub(samples[i-1].T) <= t.longestPause() {
			spans[len(spans)-1].To = p.T
		} else {
			spans = append(spans, timespan.Span{From: p.T, To: p.T})
		}
	}
	return timespan.Join(spans, t.longestPause())
}

// findEvents walks the fetched scrapes of a target in order.
func (t *target) findEvents(all map[*reference]*census, span timespan.Span) {
	type scrape struct {
		at         model.Time
		sum, grown float64
		// continued says that a reference was there at the scrape before and did not fall.
		continued, fell bool
	}
	var scrapes []scrape
	for _, p := range t.references {
		samples := all[p].samples
		for i, sample := range samples {
			s := scrape{at: sample.T, sum: sample.V}
			if i > 0 {
				s.grown = sample.V - samples[i-1].V
				s.fell = s.grown < 0 && isCumulative(p.metric)
				// The reference missed no scrape that another reference had.
				between := timespan.Span{From: samples[i-1].T, To: sample.T}.Widen(-t.interval / 2)
				s.continued = !s.fell && (p.scraped.Covers(between.To) || len(t.scraped.Inside(between)) == 0)
			}
			scrapes = append(scrapes, s)
		}
	}
	slices.SortStableFunc(scrapes, func(a, b scrape) int { return cmp.Compare(a.at, b.at) })
	merged := scrapes[:0]
	for _, s := range scrapes {
		if n := len(merged); n > 0 && s.at.Sub(merged[n-1].at) < t.interval/20 {
			m := &merged[n-1]
			*m = scrape{m.at, m.sum + s.sum, m.grown + s.grown, m.continued || s.continued, m.fell || s.fell}
		} else {
			merged = append(merged, s)
		}
	}

	for i, s := range merged {
		opens := slices.ContainsFunc(t.scraped, func(run timespan.Span) bool { return run.From == s.at })
		if i+1 == len(merged) || s.at <= span.From && merged[i+1].at > span.From {
			t.probes = append(t.probes, s.at)
		}
		if !opens && !s.fell && s.continued {
			continue
		}
		e := event{at: s.at, value: s.sum, grown: s.grown}
		t.probes = append(t.probes, s.at)
		if i > 0 {
			e.previous, e.restarted = merged[i-1].at, s.fell || !s.continued
			t.probes = append(t.probes, e.previous)
		}
		grown := 0.0
		for _, next := range merged[i+1:] {
			if next.fell || next.at.Sub(s.at) > lookback {
				break
			}
			grown += next.grown
			e.pace = grown / next.at.Sub(s.at).Seconds()
		}
		t.events = append(t.events, e)
	}
	slices.Sort(t.probes)
	t.probes = slices.Compact(t.probes)
}
