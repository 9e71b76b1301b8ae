package diagnose

import (
	"slices"
	"time"

	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

const idModelDown = "model_down"

// shortestOutage is more than a failed scrape or two.
const shortestOutage = time.Minute

// modelDown finds times when no replica answered.
func modelDown(s *scene) *lead {
	down := slices.DeleteFunc(slices.Clone(s.Group.Down.Inside(s.Span)), func(span timespan.Span) bool { return span.Duration() < shortestOutage })
	if len(down) == 0 {
		return nil
	}
	return &lead{held: down, Finding: Finding{
		ID: idModelDown, Kind: Fault, Title: "No replica was up", Harm: s.outageHarm(down.Duration()),
		Evidence: "For " + report.Duration(down.Duration()) + " every scrape failed and no tokens were counted.",
		Advice:   "Run at least two replicas on different hosts, and replace them one at a time.",
		TradeOff: "Spare capacity has to be paid for.",
		Confirm:  "The model keeps serving while one replica restarts.",
	}}
}
