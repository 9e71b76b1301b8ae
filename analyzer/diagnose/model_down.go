package diagnose

import (
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/deployment"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

const idModelDown = "model_down"

// modelDown finds times when no replica answered.
func modelDown(s *scene) *lead {
	down := slices.DeleteFunc(slices.Clone(s.Group.Down.Inside(s.Span)), func(span timespan.Span) bool { return span.Duration() < deployment.ShortestOutage })
	if len(down) == 0 {
		return nil
	}
	return &lead{held: down,
		ID: idModelDown, Kind: Fault, Title: "No replica was up", Harm: s.outageHarm(down.Duration()),
		Replicas: s.replicasThat(func(r *measure.Replica) bool { return len(r.Down.Plus(r.Starting).Inside(s.Span)) > 0 }),
		Evidence: "For " + report.Duration(down.Duration()) + " no replica of a pool answered.",
		Advice:   "Run at least two replicas on different hosts, and replace them one at a time.",
		TradeOff: "Spare capacity has to be paid for.",
		Confirm:  "The model keeps serving while one replica restarts."}
}
