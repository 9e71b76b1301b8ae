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
	b.bad, b.all = t.BadEvents(o)
	switch ratio, hasErrors := t.Errors.Ratio(); {
	case b.all == 0:
	case o.Figure.Stat == catalog.ErrorRatio && hasErrors:
		b.verdict = o.Judge(ratio)
	case o.Figure.Stat == catalog.AbandonedRatio:
		b.verdict = o.Judge(slo.Exactly(b.bad / b.all))
	case o.Figure.Stat == catalog.Quantile:
		b.verdict = o.Judge(h.Quantile(o.Figure.Quantile))
	case o.Figure.Stat == catalog.Mean && hasMean:
		b.verdict, b.clear = o.Judge(slo.Exactly(mean)), mean > clearMean*o.Target && h.Count >= enoughEvents
		return b
	}
	b.clear = b.bad > 0 && b.bad >= b.all*min(clearBurn*o.Budget(), (1+o.Budget())/2)
	return b
}
