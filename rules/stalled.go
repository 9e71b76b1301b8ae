package rules

import (
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// engineStalled is critical for one replica, which still passes health checks
// and so goes on taking requests.
func (g *generator) engineStalled() {
	const name = "EngineStalled"
	if !g.needs(name, catalog.OutputTokens, catalog.PromptTokens, catalog.RunningRequests) {
		return
	}
	lasting := func(s *catalog.Signal) string {
		if !g.Has(s) {
			return ""
		}
		return perReplica(g.Series(s, query.Over("min_over_time", "5m"))) + " > 0"
	}
	still := func(s *catalog.Signal) string { return perReplica(g.Series(s, rate5m)) + " == 0" }
	frozen := func(r replica, running float64) replica {
		r.set(catalog.OutputTokens, steady(9000))
		r.set(catalog.PromptTokens, steady(9000))
		r.set(catalog.RunningRequests, steady(running))
		return r
	}
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "engine",
		expr:        all(query.First("", lasting(catalog.RunningRequests), lasting(catalog.WaitingRequests)), still(catalog.OutputTokens), still(catalog.PromptTokens)),
		wait:        2 * time.Minute,
		summary:     "A replica of " + theModel + " has stalled",
		description: theTarget + " has read and written no token for 5 minutes, with at least " + whole + " of its requests pending.",
		fires: func(s *story) firing {
			return firing{frozen(s.replica("Requests run and no token moves", 0), 8).identity(), 8}
		},
		quiet: func(s *story) { frozen(s.replica("An engine is idle", 0), 0) },
	})
}
