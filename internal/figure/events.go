package figure

import (
	"time"

	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Events are what a service figure is a share of: requests, token gaps or seconds.
type Events struct {
	// Bad is how many of them broke a limit.
	Bad Estimate
	All float64
}

// Plus returns the events of two stretches together.
func (e Events) Plus(o Events) Events { return Events{e.Bad.Plus(o.Bad), e.All + o.All} }

// Share returns the share of bad events. There must be events.
func (e Events) Share() Estimate {
	share := e.Bad.Scaled(1 / e.All)
	return Estimate{min(share.Value, 1), min(share.Lower, 1), min(share.Upper, 1)}
}

// HasEvents reports whether f is a share of events, or a percentile of a latency.
func (f Figure) HasEvents() bool { return f.IsService() && f.Stat != StatMean }

// Events counts f's events in a tally. limit matters only to a percentile.
func (f Figure) Events(t *tally.Tally, limit float64) Events {
	switch f.Stat {
	case StatQuantile:
		return latencyOf(t, f.Signal).above(limit)
	case StatErrorRatio:
		return failuresOf(t)
	case StatAbandonedRatio:
		return Events{Exactly(t.Counters[abandoned]), t.Counters[tapped]}
	case StatAvailability:
		return Events{Exactly(t.Counters[unavailableSeconds]), t.Counters[watchedSeconds]}
	default:
		return Events{}
	}
}

// EventsQuery holds Events as PromQL, in events per second over the last five minutes
// for each deployment. One with no bad event may have no series of those.
type EventsQuery struct {
	Bad, MayBeBad, All string
	// Requests counts those, where the events are something else.
	Requests string
}

// EventsWindow is the time over which an EventsQuery takes its rates.
const EventsWindow = 5 * time.Minute

var rate5m = promql.Over("rate", promql.Duration(EventsWindow))

// EventsQuery writes f's events. Its expressions are empty if the inventory lacks them.
func (f Figure) EventsQuery(w query.Writer, limit float64) EventsQuery {
	switch f.Stat {
	case StatQuantile:
		return f.LateQuery(w, Limit{Value: limit})
	case StatErrorRatio:
		return failuresQuery(w)
	case StatAbandonedRatio:
		return abandonedQuery(w)
	case StatAvailability:
		return unavailableQuery(w)
	default:
		return EventsQuery{}
	}
}

// orZero gives 0 to the deployments that have events and no series of bad ones. The factor 1 drops
// a record's name. With it, a function over time would find two series for one deployment and fail.
func orZero(bad, all string) string { return promql.Format("(1 * %s or 0 * %s)", bad, all) }

// Share writes the share of one of q's kinds of bad events.
func (q EventsQuery) Share(bad string, win Window) string {
	all := q.All
	if win.IsWhole {
		bad, all = promql.OverTime("sum", win.Length, bad), promql.OverTime("sum", win.Length, all)
	}
	return promql.Ratio(bad, all)
}
