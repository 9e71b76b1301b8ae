package figure

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Percentile returns the figure for a histogram's quantile p / 100.
func Percentile(s *catalog.Signal, p float64) Figure {
	text := "p" + strconv.FormatFloat(p, 'f', -1, 64)
	f := named(s, StatQuantile, "_"+text, " "+text)
	f.Quantile = p / 100
	return f
}

// Percent returns a quantile as the percentage that it was named by.
func (f Figure) Percent() float64 { return math.Round(f.Quantile*1e10) / 1e8 }

// A latency is what is known of one time that requests take.
type latency struct {
	tally.Histogram
	// before is the time that they spent in the prefill pool first. Nothing says
	// which of its samples belongs to which request.
	before tally.Histogram
	// unanswered counts the clients that gave up waiting. They have no sample, and count as late.
	unanswered float64
}

func latencyOf(t *tally.Tally, s *catalog.Signal) latency {
	l := latency{Histogram: t.Histograms[s], before: t.Histograms[atPrefillPool[s]]}
	if s == catalog.TTFT {
		l.unanswered = t.Counters[catalog.TapUnanswered]
	}
	return l
}

// countAbove bounds the samples above a limit. The best guess spreads a bucket's samples evenly.
func countAbove(h tally.Histogram, limit float64) Estimate {
	atLeast, atMost := h.Through(limit)
	b := h.BucketOf(limit)
	guess := b.Below + (b.Through-b.Below)*(limit-b.Lower)/(b.Upper-b.Lower)
	if atLeast == atMost {
		guess = atLeast
	}
	return Between(h.Count-atMost, h.Count-guess, h.Count-atLeast)
}

// above counts the requests that took longer than a limit. One that did so in either pool is
// late, and one that kept to some share of the limit in each is not.
func (l latency) above(limit float64) Events {
	late := countAbove(l.Histogram, limit)
	if l.before.Count > 0 {
		atLeast, atMost := min(max(late.Lower, countAbove(l.before, limit).Lower), l.Count), l.Count
		for _, share := range l.before.Edges {
			if share < limit {
				atMost = min(atMost, countAbove(l.before, share).Upper+countAbove(l.Histogram, limit-share).Upper)
			}
		}
		late = Between(atLeast, atLeast, max(atLeast, atMost))
	}
	return Events{late.Plus(Exactly(l.unanswered)), l.Count + l.unanswered}
}

// withSlower returns the edges of the bucket of the sample that has so many slower ones, and
// as the value the point that histogram_quantile would give.
func withSlower(h tally.Histogram, slower float64) Estimate {
	rank := h.Count - slower
	if rank <= 0 {
		return Exactly(0)
	}
	b := h.BucketOfRank(rank)
	if math.IsInf(b.Upper, 1) {
		return Estimate{b.Lower, b.Lower, b.Upper}
	}
	return Between(b.Lower, b.Lower+(b.Upper-b.Lower)*(rank-b.Below)/(b.Through-b.Below), b.Upper)
}

func (l latency) quantile(q float64) Estimate {
	slower := (1-q)*(l.Count+l.unanswered) - l.unanswered
	if slower < 0 {
		// The percentile falls among the clients that gave up, whose wait nobody measured.
		atLeast := withSlower(l.Histogram, (1-q)*l.Count).Lower
		return Estimate{atLeast, atLeast, math.Inf(1)}
	}
	last := withSlower(l.Histogram, slower)
	if l.before.Count == 0 {
		return last
	}
	first, atMost := withSlower(l.before, slower), math.Inf(1)
	for _, edge := range l.before.Edges {
		if left := slower - countAbove(l.before, edge).Upper; left >= 0 {
			atMost = min(atMost, edge+withSlower(l.Histogram, left).Upper)
		}
	}
	atLeast := max(first.Lower, last.Lower)
	if math.IsInf(atMost, 1) {
		return Estimate{atLeast, atLeast, atMost}
	}
	return Between(atLeast, first.Value+last.Value, atMost)
}

func percentileOf(f Figure, c *Counts) (Estimate, error) {
	l := latencyOf(&c.Tally, f.Signal)
	if l.Count+l.unanswered > 0 {
		return l.quantile(f.Quantile), nil
	}
	return Estimate{}, cmp.Or(c.needs(f.Signal), ErrNoRequests)
}

// samplesQuery writes the rate of a latency's samples.
func samplesQuery(w query.Writer, s *catalog.Signal) string {
	samples := preferTap(w, s, func(h *catalog.Signal) string { return perDeployment(w, h, w.Count(h, rate5m)) })
	return w.Record("deployment:booster_"+s.Name+"_samples:rate5m", "", plusUnanswered(w, s, samples))
}

func plusUnanswered(w query.Writer, s *catalog.Signal, rate string) string {
	if s != catalog.TTFT || rate == "" {
		return rate
	}
	return promql.Plus(w.ByDeployment(), rate, w.Record("deployment:booster_unanswered_requests:rate5m",
		"Clients that gave up before their first token. They count as late.", w.PerDeployment(w.Series(catalog.TapUnanswered, rate5m))))
}

// A Limit is the target of a percentile.
type Limit struct {
	Value float64
	// Among has a series for each deployment with this target. If it is empty, all have it.
	Among string
}

// LateQuery is the EventsQuery of a percentile whose target may differ between deployments. It is
// latency.above, but of the ways to share a limit between two pools it tries only halves.
func (f Figure) LateQuery(w query.Writer, limits ...Limit) EventsQuery {
	s := f.Signal
	// above writes the samples above one of the edges that a replica has.
	above := func(h *catalog.Signal, pick string, edgesAt func(h *catalog.Signal, limit float64) []float64) string {
		count := w.Count(h, rate5m)
		var inTime []string
		for _, limit := range limits {
			through := promql.Format("(0 * %s)", count)
			if edges := edgesAt(h, limit.Value); len(edges) > 0 {
				through = w.Through(h, rate5m, pick, edges...)
			}
			if limit.Among != "" {
				through = promql.Format("%s and on %s %s", through, w.ByDeployment().String(), limit.Among)
			}
			inTime = append(inTime, through)
		}
		return promql.Format("(%s - (%s))", count, promql.Or(inTime...))
	}
	// A server that nobody has looked at may have been given an edge at the limit.
	withLimit := func(edges []float64, limit float64) []float64 {
		if w.Fitted || slices.Contains(edges, limit) {
			return edges
		}
		return append([]float64{limit}, edges...)
	}
	ceilings := func(h *catalog.Signal, limit float64) []float64 {
		_, edges := w.EdgesAround(h, limit)
		return withLimit(edges, limit)
	}
	floors := func(h *catalog.Signal, limit float64) []float64 {
		edges, _ := w.EdgesAround(h, limit)
		return withLimit(edges, limit)
	}
	halves := func(h *catalog.Signal, limit float64) []float64 {
		edges, _ := w.EdgesAround(h, limit/2)
		return edges
	}
	bad := preferTap(w, s, func(h *catalog.Signal) string { return perDeployment(w, h, above(h, "min", ceilings)) })
	mayBeBad := preferTap(w, s, func(h *catalog.Signal) string {
		var inBothPools string
		if atPrefillPool[h] != nil {
			inBothPools = promql.And(w.PerDeployment(above(h, "max", halves)), nil, w.Disaggregated())
		}
		return promql.Or(inBothPools, perDeployment(w, h, above(h, "max", floors)))
	})
	return EventsQuery{
		Bad:      w.Record(f.RecordName("_late:rate5m"), "Samples that are surely over the target: those above the next bucket edge.", plusUnanswered(w, s, bad)),
		MayBeBad: w.Record(f.RecordName("_maybe_late:rate5m"), "Samples that may be over the target: those above the bucket edge before it.", plusUnanswered(w, s, mayBeBad)),
		All:      samplesQuery(w, s), Requests: samplesQuery(w, perRequest(s)),
	}
}

// BucketsQuery writes the rate of a classic histogram's samples by le and further labels. It joins the
// spellings "1" and "1.0", and leaves out an edge that some replicas lack, where the sum would miss their samples.
func BucketsQuery(w query.Writer, h *catalog.Signal, by promql.Labels, win Window) string {
	buckets := w.Buckets(h, win.rate())
	if w.IsNative(h) {
		return promql.Sum(by, buckets)
	}
	each := promql.ExtractLabel(buckets, "edge", model.BucketLabel, `(.+?)(?:\.0)?`)
	byEdge := by.With("edge")
	shared := promql.Format("%s and %s >= on %s group_left () %s",
		promql.Sum(byEdge, each), promql.Aggregate("count", byEdge, each), by.String(), promql.Aggregate("count", by, w.Count(h, win.rate())))
	return promql.Sum(by.With(model.BucketLabel), promql.CopyLabel(shared, model.BucketLabel, "edge"))
}

// reachedEdges is 1 at each bucket edge that has a quantile at or below it, and 0 at the others.
func reachedEdges(f Figure, w query.Writer, win Window) string {
	by := w.ByDeployment()
	reached := func(buckets, count string) string {
		return promql.Format("(%s >= bool on %s group_left () %s * (%s > 0))", buckets, by.String(), promql.Number(f.Quantile), count)
	}
	classic := func(h *catalog.Signal, win Window) string {
		if w.IsNative(h) {
			return ""
		}
		return BucketsQuery(w, h, by, win)
	}
	if w.Recorder == nil {
		return preferTap(w, f.Signal, func(h *catalog.Signal) string {
			return reached(classic(h, win), w.PerDeployment(w.Count(h, win.rate())))
		})
	}
	buckets := w.Record("deployment:booster_"+f.Signal.Name+"_bucket:rate5m", "At the edges that all replicas have.",
		preferTap(w, f.Signal, func(h *catalog.Signal) string { return classic(h, RecordedWindow) }))
	if !win.IsWhole || buckets == "" {
		return reached(buckets, promql.Max(by, buckets))
	}
	// An edge that was missing for a time, as when the taps took over, lacks the samples of that time.
	sums, minutes := promql.Over("sum_over_time", win.Length)(buckets), promql.Over("count_over_time", win.Length)(buckets)
	throughout := promql.Format("%s == on %s group_left () %s", minutes, by.String(), promql.Max(by, minutes))
	return reached(promql.And(sums, nil, throughout), promql.Max(by, sums))
}

// percentileQuery gives the edges of the bucket that holds a quantile. There is no upper one for the
// last bucket, for two pools, or while clients give up.
//
// PromQL cannot read a label as a number, so this builds a histogram with a single sample in that
// bucket, whose least and greatest quantiles are the edges. One more edge, beyond any real one,
// shows when the bucket is the last.
func percentileQuery(f Figure, w query.Writer, win Window) Query {
	by, q := w.ByDeployment(), promql.Number(f.Quantile)
	if w.IsNative(f.Signal) {
		return exactQuery(promql.Format("histogram_quantile(%s, %s)", q, BucketsQuery(w, f.Signal, by, win)))
	}
	single := reachedEdges(f, w, win)
	beyond := promql.SetLabel(promql.Group(by, w.Seen(win.Length)), model.BucketLabel, "1e12")
	upper := promql.Format("(round(histogram_quantile(1, %s or %s), 1e-6) < 1e12)", single, beyond)
	if atPrefillPool[f.Signal] != nil {
		upper = promql.Unless(upper, nil, w.Disaggregated())
	}
	if f.Signal == catalog.TTFT {
		upper = promql.Unless(upper, nil, promql.Format("%s > 0", w.PerDeployment(w.Series(catalog.TapUnanswered, win.rate()))))
	}
	return Query{Lower: promql.Format("round(histogram_quantile(1e-12, %s), 1e-6)", single), Upper: upper}
}
