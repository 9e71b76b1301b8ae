package rules

import (
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

// engineStalled is critical for one engine, which still passes health checks
// and so goes on taking requests.
func (g *generator) engineStalled() {
	const name = "EngineStalled"
	if !g.needs(name, catalog.OutputTokens, catalog.PromptTokens, catalog.RunningRequests) {
		return
	}
	frozen := func(r replica, running float64) replica {
		r.set(catalog.OutputTokens, steady(9000))
		r.set(catalog.PromptTokens, steady(9000))
		r.set(catalog.RunningRequests, steady(running))
		return r
	}
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "engine",
		expr:        figure.StalledEngines(g.Writer),
		wait:        time.Minute,
		summary:     "An engine of " + g.theDeployment() + " has stalled",
		description: g.theReplica() + "{{ with $labels.engine }} (engine {{ . }}){{ end }} has read and written no token for 5 minutes, with at least " + whole + " of its requests pending.",
		fires: func(s *story) firing {
			return firing{frozen(s.replica("Requests run and no token moves", 0), 8).identity(), 8}
		},
		quiet: func(s *story) { frozen(s.replica("An engine is idle", 0), 0) },
	})
}
