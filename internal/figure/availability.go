package figure

import (
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Availability is the share of the watched time in which a deployment could answer. An outage
// counts in full, and a stalled engine by its even share of its pool's traffic.
var Availability = Figure{Name: "availability_ratio", Title: "Availability", Unit: catalog.Ratio, Signal: catalog.OutputTokens, Stat: StatAvailability}

var watchedSeconds, unavailableSeconds = derived("watched_seconds"), derived("unavailable_seconds")

// CountAvailability adds to a deployment's tally the time for which it was watched, and the
// part of that in which it could not answer.
func CountAvailability(t *tally.Tally, watched, unavailable time.Duration) {
	if watched > 0 {
		t.Count(watchedSeconds, watched.Seconds())
		t.Count(unavailableSeconds, min(unavailable, watched).Seconds())
	}
}

func availabilityOf(f Figure, c *Counts) (Estimate, error) {
	events := f.Events(&c.Tally, 0)
	if events.All == 0 {
		return Estimate{}, ErrTooShort
	}
	return Exactly(1 - events.Share().Value), nil
}

// ShortestStall is longer than a compilation, or most replies of an engine that
// counts tokens only at their end.
const ShortestStall = 4 * time.Minute

// IsStill reports whether the tally of one engine shows that it read and wrote no token.
func IsStill(t *tally.Tally) bool {
	return t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens]+t.Counters[catalog.PromptTokens] == 0
}

// HoldsRequests reports whether the tally of one engine shows requests in it nearly throughout.
func HoldsRequests(t *tally.Tally) bool {
	running, waiting := t.Gauges[catalog.RunningRequests], t.Gauges[catalog.WaitingRequests]
	seconds := max(running.Seconds, waiting.Seconds)
	return seconds > 0 && running.Integral+waiting.Integral >= 0.9*seconds
}

// StalledEngines has, for each engine that holds requests and is still, the fewest that it held.
func StalledEngines(w query.Writer) string {
	window := promql.Duration(ShortestStall)
	held := func(s *catalog.Signal) string {
		return promql.Format("%s > 0", w.PerEngine(w.Series(s, promql.Over("min_over_time", window))))
	}
	still := func(s *catalog.Signal) string {
		return promql.Format("%s == 0", w.PerEngine(w.Series(s, promql.Over("rate", window))))
	}
	holding := promql.Format("(%s)", promql.Or(held(catalog.RunningRequests), held(catalog.WaitingRequests)))
	return w.Record("engine:booster_stalled_requests:min4m", "The engines that hold requests and have read and written no token.",
		promql.Format("(%s and %s and %s)", holding, still(catalog.OutputTokens), still(catalog.PromptTokens)))
}

func unavailableQuery(w query.Writer) EventsQuery {
	count := func(engines string) string { return promql.Aggregate("count", w.ByPool(), engines) }
	stalledShare := promql.Format("%s / %s", count(StalledEngines(w)), count(w.PerEngine(w.Seen(promql.Duration(w.Recent)))))
	bad := w.Record("deployment:booster_unavailable:ratio", "1 in an outage, or else the share of a pool's engines that are stalled.",
		promql.Format("(%s)", promql.Or(w.Outage(), w.LargerPool(stalledShare))))
	all := promql.Or(watched(w), w.Outage())
	return EventsQuery{Bad: bad, MayBeBad: bad, All: all}
}

func availabilityQuery(f Figure, w query.Writer, win Window) Query {
	// A deployment in an outage has a share of its own, so it need not be watched too.
	return exactQuery(promql.Format("(1 - %s)", win.mean(orZero(f.EventsQuery(w, 0).Bad, watched(w)))))
}
