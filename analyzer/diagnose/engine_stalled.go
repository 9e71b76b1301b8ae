package diagnose

import (
	"slices"

	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/tally"
)

const idEngineStalled = "engine_stalled"

// engineStalled finds requests pending and no token coming out.
func engineStalled(s *scene) *lead {
	held := s.stalls()
	if len(held.tiles) == 0 {
		return nil
	}
	l := newLead(Finding{
		ID: idEngineStalled, Kind: Fault, Title: "The engines had requests but made no progress", Harm: s.outageHarm(held.spans.Duration()),
		Evidence: "For " + report.Duration(held.spans.Duration()) + " no token was counted." + describeLoad(held),
		Advice:   "A hung engine can still pass its health check. Restart it when it has work and no tokens, as booster-launch does.",
		TradeOff: "Too short a limit kills an engine that is only compiling.",
		Confirm:  "A request for one token is answered.",
	}, held)
	// The requests that waited are counted as slow once the stall ends.
	var around []query.Span
	for _, span := range held.spans {
		around = append(around, span.Widen(longestPause))
	}
	l.explains = covers(query.Join(around, 0), s.slow.spans)
	return l
}

// stalls returns the runs of tiles with work and no tokens that are longer than a compilation.
func (s *scene) stalls() *stretch {
	still := s.pick(func(i int) bool { return s.Group.Tiles[i].IsStalled(s.M.Grid.Tile(i).Duration()) })
	return s.during(slices.DeleteFunc(still.spans, func(span query.Span) bool { return span.Duration() < tally.ShortestStall }))
}
