package figure

import (
	"errors"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Shares of requests.
var (
	ErrorRatio = Figure{Name: "error_ratio", Title: "Error ratio", Unit: catalog.Ratio, Signal: catalog.HTTPRequests, Stat: StatErrorRatio}
	// AbandonedRatio is the share of requests whose client gave up, as at a timeout.
	AbandonedRatio = Figure{Name: "abandoned_ratio", Title: "Abandoned requests", Unit: catalog.Ratio, Signal: catalog.TapRequests, Stat: StatAbandonedRatio}
)

var (
	attempts      = derived("attempts")
	failed        = derived("failed")
	mayHaveFailed = derived("may_have_failed")
	// tapped and abandoned are kept only where taps see all requests.
	tapped, abandoned = derived("tapped"), derived("abandoned")
)

// deriveFailures reads the failure counters of one replica.
func deriveFailures(t *tally.Tally) {
	n := t.Counters
	count := func(all, atLeast, atMost float64) {
		t.Count(attempts, all)
		t.Count(failed, atLeast)
		t.Count(mayHaveFailed, atMost)
	}
	inEngine := n[catalog.FinishErrors] + n[catalog.Rejections]
	switch {
	case t.Has(catalog.HTTPRequests):
		// A request that the engine failed or shed may also have been answered 5xx.
		count(n[catalog.HTTPRequests], max(n[catalog.HTTPErrors], inEngine), n[catalog.HTTPErrors]+inEngine)
	case t.Has(catalog.FailedRequests):
		count(n[catalog.Requests]+n[catalog.FailedRequests], n[catalog.FailedRequests], n[catalog.FailedRequests])
	case t.Has(catalog.FinishErrors):
		// Without HTTP counts nothing bounds the failures from above.
		all := n[catalog.Requests] + n[catalog.Rejections]
		count(all, inEngine, all)
	}
}

// addTapFailures takes the larger of the taps' and the engines' counts. Only a tap sees a request
// that found no engine, and only an engine sees one that went around the tap.
func addTapFailures(steps []tally.Tally, seesAll bool) {
	requests := column(steps, catalog.TapRequests)
	atLeast := larger(column(steps, failed), column(steps, catalog.TapErrors))
	atMost := atLeast
	if seesAll {
		setColumn(steps, tapped, requests)
		setColumn(steps, abandoned, column(steps, catalog.TapAbandoned))
	} else {
		requests = larger(column(steps, attempts), requests)
		if atMost = larger(column(steps, mayHaveFailed), atLeast); column(steps, attempts) == nil {
			atMost = requests
		}
	}
	setColumn(steps, attempts, requests)
	setColumn(steps, failed, atLeast)
	setColumn(steps, mayHaveFailed, atMost)
}

func failuresOf(t *tally.Tally) Events {
	atLeast := t.Counters[failed]
	return Events{Between(atLeast, atLeast, max(atLeast, t.Counters[mayHaveFailed])), max(t.Counters[attempts], atLeast)}
}

var errPartlyTapped = errors.New("the tap sees only a part of the traffic")

func shareOf(f Figure, c *Counts) (Estimate, error) {
	if events := f.Events(&c.Tally, 0); events.All > 0 {
		return events.Share(), nil
	}
	isIdle := c.Has(catalog.Requests) && c.Counters[catalog.Requests] == 0
	switch {
	case f == AbandonedRatio && c.Counters[catalog.OutputTokens] > 0 && c.Has(f.Signal):
		return Estimate{}, errPartlyTapped
	case c.Has(f.Signal) || f == ErrorRatio && (isIdle || c.Has(catalog.TapRequests)):
		return Estimate{}, ErrNoRequests
	default:
		return Estimate{}, NotExportedError{f.Signal}
	}
}

// perSecond is rate() on Prometheus. VictoriaMetrics takes a rate over only the part of the window that has
// samples, and would so count requests for the time before a start, but no failures.
func perSecond(selector string) string { return "(increase(" + selector + "[5m]) / 300)" }

// fromFirstEvent is rate5m for a counter that appears at its first event. rate() would
// miss that first value, which for failures can be a whole outage.
func fromFirstEvent(selector string) string {
	return promql.Format("((%s unless %[1]s offset 5m) / 300 and on (job, instance) %s offset 5m == 1 or %s)", selector, catalog.Up, perSecond(selector))
}

func failuresQuery(w query.Writer) EventsQuery {
	by := w.ByDeployment()
	of := func(s *catalog.Signal) string { return w.Once(w.Series(s, perSecond)) }
	sum := func(signals ...*catalog.Signal) string {
		var series []string
		for _, s := range signals {
			series = append(series, w.Series(s, perSecond))
		}
		return w.Once(promql.Or(series...)) // No two of these have the same labels.
	}
	replies, atTap := w.Once(w.Series(catalog.HTTPErrors, fromFirstEvent)), w.PerDeployment(w.Series(catalog.TapErrors, perSecond))
	inEngine := sum(catalog.FinishErrors, catalog.Rejections, catalog.FailedRequests)
	finished := of(catalog.Requests)
	if w.Has(catalog.FailedRequests) {
		finished = promql.Plus(by, finished, of(catalog.FailedRequests))
	}
	if replies+inEngine+atTap == "" {
		return EventsQuery{}
	}
	all := w.Record("deployment:booster_requests:rate5m", "Requests, failed or not, from whoever counts more of them.",
		promql.Largest(by, w.Once(w.Series(catalog.HTTPRequests, fromFirstEvent)), finished, w.PerDeployment(w.Series(catalog.TapRequests, perSecond))))
	bad := w.Record("deployment:booster_failed_requests:rate5m", "A 5xx reply, an error in the engine and one at the tap may be one request, so the largest count stands.",
		promql.Largest(by, replies, inEngine, atTap))
	mayBeBad := promql.Largest(by, promql.Plus(by, replies, inEngine), atTap)
	if replies == "" && !w.Has(catalog.FailedRequests) {
		mayBeBad = promql.Or(promql.And(bad, nil, tapSeesAll(w)), all)
	}
	mayBeBad = w.Record("deployment:booster_maybe_failed_requests:rate5m", "The most that may have failed.", mayBeBad)
	return EventsQuery{Bad: bad, MayBeBad: mayBeBad, All: all, Requests: all}
}

func abandonedQuery(w query.Writer) EventsQuery {
	all := promql.And(w.PerDeployment(w.Series(catalog.TapRequests, rate5m)), nil, tapSeesAll(w))
	bad := w.PerDeployment(w.Series(catalog.TapAbandoned, rate5m))
	return EventsQuery{Bad: bad, MayBeBad: bad, All: all, Requests: all}
}

func shareQuery(f Figure, w query.Writer, win Window) Query {
	q := f.EventsQuery(w, 0)
	lower := q.Share(orZero(q.Bad, q.All), win)
	return Query{Value: lower, Lower: lower, Upper: q.Share(orZero(q.MayBeBad, q.All), win)}
}
