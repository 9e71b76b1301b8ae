package analyzer

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
)

const (
	// An objective is clearly broken at this multiple of its budget, or for a mean
	// at clearMean times its target, if that rests on enoughEvents.
	clearBurn    = 4
	clearMean    = 2
	enoughEvents = 10
)

// A breach is what a tally proves about one service objective.
type breach struct {
	// bad of all events certainly broke its limit. For a mean, bad is 0.
	bad, all float64
	verdict  slo.Verdict
	clear    bool
}

func breachOf(t *tally.Tally, o slo.Objective) breach {
	b := breach{verdict: slo.NoData}
	if !o.Figure.IsService() || o.Comparison != slo.AtMost {
		return b
	}
	h := t.Histograms[o.Figure.Signal]
	mean, hasMean := h.Mean()
	switch ratio, hasErrors := t.Errors.Ratio(); {
	case o.Figure.Stat == catalog.ErrorRatio && hasErrors:
		b = breach{bad: t.Errors.AtLeast, all: t.Errors.Attempts, verdict: o.Judge(ratio)}
	case o.Figure.Stat == catalog.AbandonedRatio && t.Counters[catalog.TapRequests] > 0:
		b = breach{bad: t.Counters[catalog.TapAbandoned], all: t.Counters[catalog.TapRequests]}
		b.verdict = o.Judge(slo.Exactly(b.bad / b.all))
	case o.Figure.Stat == catalog.Quantile && h.Count > 0:
		b = breach{bad: h.Above(o.Target).Lower * h.Count, all: h.Count, verdict: o.Judge(h.Quantile(o.Figure.Quantile))}
	case o.Figure.Stat == catalog.Mean && hasMean:
		return breach{all: h.Count, verdict: o.Judge(slo.Exactly(mean)), clear: mean > clearMean*o.Target && h.Count >= enoughEvents}
	}
	b.clear = b.bad > 0 && b.bad >= b.all*min(clearBurn*o.Budget(), (1+o.Budget())/2)
	return b
}

// isStalled reports whether a tally of so many seconds had work and no tokens.
func isStalled(t *tally.Tally, seconds float64) bool {
	pending := t.Gauges[catalog.RunningRequests].Integral + t.Gauges[catalog.WaitingRequests].Integral
	return t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens]+t.Counters[catalog.PromptTokens] == 0 && pending >= mostly*seconds
}
