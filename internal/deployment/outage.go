package deployment

import (
	"time"

	"gpubooster/internal/timespan"
)

// ShortestOutage is more than a failed scrape or two.
const ShortestOutage = time.Minute

// A PoolHistory is what is known of one pool's pods over a range.
type PoolHistory struct {
	Range timespan.Span
	// Served is when any replica served.
	Served timespan.Spans
	// Lost is when a replica that had served did not answer, and Starting when one that
	// had not yet served did not.
	Lost, Starting timespan.Spans
	// ServedBefore says that the pool served in the day before the range.
	ServedBefore bool
	// Wanted and Unwanted are when kube-state-metrics gave some desired replicas, and none.
	Wanted, Unwanted timespan.Spans
	// ScalesToZero says that a pool with no pods is meant to have none.
	ScalesToZero bool
}

// Outages returns when the pool was meant to serve and did not, and when it was off on
// purpose: at zero desired replicas, or in the cold start after that.
func (h PoolHistory) Outages() (down, off timespan.Spans) {
	off = h.Unwanted.Minus(h.Wanted).Minus(h.Served)
	if h.ScalesToZero && len(h.Wanted)+len(h.Unwanted) == 0 {
		off = timespan.Spans{h.sinceFirstServed()}.Minus(h.Served).Minus(h.Lost).Minus(h.Starting).Lasting(ShortestOutage)
	}
	for _, zero := range off {
		start := timespan.Span{From: zero.To, To: zero.To.Add(LongestColdStart)}.Clip(h.Range)
		if served := h.Served.Inside(start); len(served) > 0 {
			start.To = served[0].From
		}
		off = off.Plus(timespan.Spans{start})
	}
	replacing := h.Starting.Plus(h.Wanted).Inside(h.sinceFirstServed())
	missing := timespan.Join(h.Lost.Plus(replacing), ShortestOutage).Minus(h.Served)
	return missing.Minus(off).Lasting(ShortestOutage), off.Inside(h.Range)
}

// sinceFirstServed leaves out a model's first load, since it cannot be down before it has served.
func (h PoolHistory) sinceFirstServed() timespan.Span {
	failedFromTheStart := h.Starting.Covers(h.Range.From)
	switch {
	case h.ServedBefore || failedFromTheStart:
		return h.Range
	case len(h.Served) > 0:
		return timespan.Span{From: h.Served[0].From, To: h.Range.To}
	default:
		return timespan.Span{From: h.Range.To, To: h.Range.To}
	}
}
