package analyzer

import (
	"gpubooster/internal/figure"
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

// A breach is what a tally proves about one objective on requests.
type breach struct {
	// bad of all events certainly broke its limit. For a mean, bad is 0.
	bad, all float64
	verdict  slo.Verdict
	clear    bool
}

func breachOf(t *tally.Tally, o slo.Objective) breach {
	switch {
	case !o.Figure.IsService() || o.Comparison != slo.AtMost:
		return breach{verdict: slo.NoData}
	case o.HasBudget():
		events := o.Events(t)
		clearShare := min(clearBurn*o.Budget(), (1+o.Budget())/2)
		return breach{events.Bad.Lower, events.All, o.JudgeEvents(events), events.Bad.Lower > 0 && events.Bad.Lower >= clearShare*events.All}
	default:
		mean, verdict, _ := o.Evaluate(&figure.Counts{Tally: *t})
		samples := t.Histograms[o.Figure.Signal].Count
		return breach{all: samples, verdict: verdict, clear: mean.Value > clearMean*o.Target && samples >= enoughEvents}
	}
}
