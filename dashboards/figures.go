package dashboards

import (
	"cmp"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
)

// An estimate is a figure over a window, as PromQL for a single series.
type estimate struct {
	// value is what a panel shows. Without one it shows the bounds.
	value string
	// lower and upper are what the data proves.
	lower, upper string
	// doubt has a series when even the bounds cannot be trusted.
	doubt string
}

func exactly(value string) estimate { return estimate{value: value, lower: value, upper: value} }

func (e estimate) shown(legend string) []series {
	if e.value == "" {
		return []series{line("above", e.lower), line("at most", e.upper)}
	}
	return []series{line(legend, e.value)}
}

// figure returns f over the whole range or the recent window, from the taps
// where they may speak for it.
func (v view) figure(f catalog.Figure, window string) estimate {
	return estimate{
		value: v.preferTap(f, func(f catalog.Figure) string { return v.estimate(f, window).value }),
		lower: v.preferTap(f, func(f catalog.Figure) string { return v.estimate(f, window).lower }),
		upper: v.preferTap(f, func(f catalog.Figure) string { return v.estimate(f, window).upper }),
	}
}

// estimate returns f from its own signal. Events are summed over replicas and
// time before any division.
func (v view) estimate(f catalog.Figure, window string) estimate {
	s, perSecond := f.Signal, query.Over("rate", window)
	switch f.Stat {
	case catalog.Total:
		return exactly(sum(v.own(s, v.Series(s, query.Over("increase", window)))))
	case catalog.Rate:
		return exactly(v.meanRate(window, s))
	case catalog.TotalRate:
		return exactly(v.meanRate(window, catalog.OutputTokens, catalog.PromptTokens))
	case catalog.PeakOutputRate:
		return exactly(v.extremeRate("max", catalog.OutputTokens))
	case catalog.LowOutputRate:
		return exactly(v.extremeRate("min", catalog.OutputTokens))
	case catalog.PeakTotalRate:
		return exactly(v.extremeRate("max", catalog.OutputTokens, catalog.PromptTokens))
	case catalog.LowTotalRate:
		return exactly(v.extremeRate("min", catalog.OutputTokens, catalog.PromptTokens))
	case catalog.Mean:
		return exactly(v.meanOf(s, window))
	case catalog.Max:
		return exactly(expr("max(%s)", v.own(s, v.Series(s, query.Over("max_over_time", window)))))
	case catalog.Quantile:
		lower, upper := v.quantile(s, f.Quantile, window)
		return estimate{lower: lower, upper: upper}
	case catalog.HitRatio, catalog.GPUHitRatio, catalog.ExternalHitRatio:
		return v.hitRatio(f, window)
	case catalog.LMCacheHitRatio:
		return exactly(share("", v.own(s, v.Series(catalog.LMCacheHits, perSecond)), v.own(s, v.Series(s, perSecond))))
	case catalog.ErrorRatio:
		if s == catalog.TapRequests {
			return exactly(v.ofOutcomes(catalog.TapErrors, window))
		}
		return v.errorRatio(window)
	case catalog.AbandonedRatio:
		return exactly(v.ofOutcomes(catalog.TapAbandoned, window))
	case catalog.GPUMemoryRatio:
		used, total := v.gpu(s, query.Current), v.PerGPU(catalog.GPUMemoryTotal, query.Current)
		return exactly(ratio(overTime("sum", window, expr("sum(%s and %s)", used, total)), overTime("sum", window, expr("sum(%s and %s)", total, used))))
	}
	return estimate{}
}

// total adds up counters over all replicas.
func (v view) total(read query.Reading, counters ...*catalog.Signal) (all string) {
	for i, s := range counters {
		if one := sum(v.own(s, v.Series(s, read))); i == 0 {
			all = one
		} else {
			all = expr("(%s + %s)", all, one)
		}
	}
	return all
}

// orDown is 0 where every replica is down. Time that was not measured stays out.
func (v view) orDown(e string) string {
	return expr("(%s or max(%s) == 0)", e, v.up(query.Current))
}

func (v view) meanRate(window string, counters ...*catalog.Signal) string {
	if window == recent {
		return v.orDown(v.total(rate, counters...))
	}
	// A counter that appears at its first event was at 0 while the engine ran.
	growth := expr("%s or 0 * %s", v.total(v.lastMinute, counters...), v.total(v.lastMinute, catalog.OutputTokens))
	if counters[0] == catalog.OutputTokens {
		growth = v.total(v.lastMinute, counters...)
	}
	return expr("(%s / 60)", overTime("avg", window, v.orDown(growth)))
}

// extremeRate looks at the five-minute windows that were measured from their start.
func (v view) extremeRate(extreme string, counters ...*catalog.Signal) string {
	before := v.up(func(selector string) string { return selector + " offset 5m" })
	return overTime(extreme, wholeRange, expr("%s and on () %s", v.orDown(v.total(query.Over("rate", "5m"), counters...)), before))
}

func (v view) meanOf(s *catalog.Signal, window string) string {
	each := v.own(s, v.Series(s, query.Current))
	switch {
	case s.Kind == catalog.Histogram:
		return v.mean(s, "", window)
	case s.Kind == catalog.Amount:
		return overTime("avg", window, sum(each))
	case s.IsGPU():
		each = v.gpu(s, query.Current)
	}
	return ratio(overTime("sum", window, sum(each)), overTime("sum", window, expr("count(%s)", each)))
}

// hits returns, by replica, the two sides of one of the cache hit ratios.
func (v view) hits(f catalog.Figure, read query.Reading) (hits, lookups string) {
	if f.Stat == catalog.HitRatio {
		return v.CacheHits(read)
	}
	var allHits, allLookups []string
	for _, rule := range catalog.HitRules {
		tier := rule.GPU
		if f.Stat == catalog.ExternalHitRatio {
			tier = rule.External
		}
		if v.Has(tier) && v.Has(rule.Lookups) {
			h := sumBy(query.ReplicaLabels, v.Series(tier, read))
			allHits = append(allHits, h)
			allLookups = append(allLookups, expr("(%s and %s)", sumBy(query.ReplicaLabels, v.Series(rule.Lookups, read)), h))
		}
	}
	return either(slices.Compact(allHits)...), either(slices.Compact(allLookups)...)
}

func (v view) hitRatio(f catalog.Figure, window string) estimate {
	read := query.Over("rate", window)
	hits, lookups := v.hits(f, read)
	e := exactly(share("", hits, lookups))
	// Old releases look a waiting request up again at each attempt to schedule it,
	// and our exporter cannot attribute every token. Timing explains up to 2%.
	prompts := sum(v.Series(catalog.PromptTokens, read))
	e.doubt = either(expr("%s > 1.02 * %s", sum(lookups), prompts), expr("%s > 0.02 * %s", sum(v.Series(catalog.UnattributedTokens, read)), prompts))
	if window == wholeRange {
		e.value = cmp.Or(expr("(%s unless %s)", e.value, e.doubt), e.value)
	}
	return e
}

func (v view) errorRatio(window string) estimate {
	failed, all := v.Errors(v.lastMinute)
	over := func(e string) string { return overTime("sum", window, sum(e)) }
	e := exactly(share("", over(failed), over(all)))
	// A 5xx reply and a finish by an error may also be two requests.
	replies := sumBy(query.ReplicaLabels, v.Series(catalog.HTTPErrors, v.lastMinute))
	finishes := sumBy(query.ReplicaLabels, v.Series(catalog.FinishErrors, v.lastMinute))
	if both := expr("%s + %s or %s", replies, finishes, failed); both != "" {
		e.upper = share("", over(both), over(all))
	}
	return e
}

// The verdicts, by the value of a verdict's query.
var verdicts = []state{{string(slo.Missed), bad}, {string(slo.Undetermined), unsure}, {string(slo.Met), good}}

// verdict returns what the bounds prove over the whole range, as an index into
// verdicts. Without data it has no value.
func (v view) verdict(o slo.Objective) string {
	return v.preferTap(o.Figure, func(f catalog.Figure) string {
		return v.judge(slo.Objective{Figure: f, Comparison: o.Comparison, Target: o.Target})
	})
}

func (v view) judge(o slo.Objective) string {
	const slack = 1e-9 // A figure on its target meets it, however its sums were rounded.
	e := v.estimate(o.Figure, wholeRange)
	best, worst, limit := e.upper, e.lower, o.Target*(1-slack)
	if o.Comparison == slo.AtMost {
		best, worst, limit = e.lower, e.upper, o.Target*(1+slack)
	}
	met := expr("2 * group(%s %s %s)", worst, string(o.Comparison), number(limit))
	if gaps := v.gaps(o.Figure); gaps != "" {
		met = expr("%s unless %s", met, gaps)
	}
	possible := expr("%s %s bool %s", best, string(o.Comparison), number(limit))
	switch {
	case best == "":
		return ""
	case o.Figure.Stat != catalog.Quantile:
	case o.Comparison == slo.AtMost: // A bucket holds only samples above its lower edge.
		possible = expr("%s < bool %s", best, number(o.Target*(1-slack)))
	default: // The last bucket has no upper edge.
		possible = expr("%s or group(%s)", possible, worst)
	}
	return either(expr("group(%s)", e.doubt), met, possible)
}

// gaps has a series if a figure misses too much to pass: a tenth of the time in
// which replicas served or, for errors, any minute in which none was up to count them.
func (v view) gaps(f catalog.Figure) string {
	var present, outage string
	switch {
	case f == atTap(f):
		return v.tapOutage()
	case f.Stat == catalog.ErrorRatio:
		_, present = v.Errors(query.Current)
		outage = expr("%s == 0", overTime("min", wholeRange, expr("max(%s)", v.up(query.Current))))
	case f.Stat == catalog.HitRatio || f.Stat == catalog.GPUHitRatio || f.Stat == catalog.ExternalHitRatio:
		_, present = v.hits(f, query.Current)
	case f.IsService():
		present = v.Count(f.Signal, query.Current)
	}
	served := expr("group by (job, instance) (%s > 0)", v.Series(catalog.OutputTokens, query.Current))
	without := overTime("sum", wholeRange, expr("count(%s unless on (job, instance) %s)", served, present))
	return either(expr("(%s > 0.1 * %s)", without, overTime("sum", wholeRange, expr("count(%s)", served))), expr("(%s)", outage))
}

// figureGraph draws a figure over time, with the target that all models share.
func (v view) figureGraph(f catalog.Figure, about string) panel {
	return graph(f.Title, f.Unit, about, v.figure(f, recent).shown(f.Title)...).against(v.target(f))
}
