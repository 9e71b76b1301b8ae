package diagnose

import (
	"gpubooster/analyzer/measure"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

const idEngineStalled = "engine_stalled"

// engineStalled finds requests pending and no token coming out.
func engineStalled(s *scene) *lead {
	held := s.stalls()
	if len(held.steps) == 0 {
		return nil
	}
	l := newLead(Finding{
		ID: idEngineStalled, Kind: Fault, Title: "The engines had requests but made no progress", Harm: s.outageHarm(held.spans.Duration()),
		Replicas: s.replicasThat(func(r *measure.Replica) bool { return len(r.Stalled().Inside(s.Span)) > 0 }),
		Evidence: "For " + report.Duration(held.spans.Duration()) + " no token was counted." + describeLoad(held),
		Advice:   "A hung engine can still pass its health check. Restart it when it has work and no tokens, as booster-launch does.",
		TradeOff: "Too short a limit kills an engine that is only compiling.",
		Confirm:  "A request for one token is answered.",
	}, held)
	// The requests that waited are counted as slow once the stall ends.
	var around []timespan.Span
	for _, span := range held.spans {
		around = append(around, span.Widen(longestPause))
	}
	l.explains = covers(timespan.Join(around, 0), s.slow.spans)
	return l
}

// stalls returns the runs of steps with work and no tokens that are longer than a compilation.
func (s *scene) stalls() *stretch {
	return s.during(s.Group.Stalled())
}
