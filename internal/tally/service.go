package tally

import (
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// BadEvents returns how many of all events certainly broke the limit of an
// objective with a budget. For a mean, bad is 0.
func (t *Tally) BadEvents(o slo.Objective) (bad, all float64) {
	switch h := t.Histograms[o.Figure.Signal]; {
	case o.Figure.Stat == catalog.ErrorRatio:
		return min(t.Errors.AtLeast, t.Errors.Attempts), t.Errors.Attempts
	case o.Figure.Stat == catalog.AbandonedRatio:
		return t.Counters[catalog.TapAbandoned], t.Counters[catalog.TapRequests]
	case o.Figure.Stat == catalog.Quantile && h.Count > 0:
		return h.Above(o.Target).Lower * h.Count, h.Count
	default:
		return 0, h.Count
	}
}

// ShortestStall is longer than a compilation, or most replies of an engine that
// counts tokens only at their end.
const ShortestStall = 4 * time.Minute

// IsStalled reports whether t, which covers the given time, had work nearly
// throughout and no tokens.
func (t *Tally) IsStalled(length time.Duration) bool {
	pending := t.Gauges[catalog.RunningRequests].Integral + t.Gauges[catalog.WaitingRequests].Integral
	return t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens]+t.Counters[catalog.PromptTokens] == 0 && pending >= 0.9*length.Seconds()
}
