package rules

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// metricsAbsent covers what leaves no failed scrape behind: a target that was
// removed, a renamed metric, a selector that matches nothing.
func (g *generator) metricsAbsent() {
	const name = "EngineMetricsAbsent"
	if !g.needs(name, catalog.OutputTokens) {
		return
	}
	missed := promql.Unless(promql.Unless(fmt.Sprintf("max_over_time(%s[1h])", g.replicas()), nil, g.replicas()), nil, g.Outage())
	missed = promql.Unless(missed, nil, g.ScaledToZero())
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "monitoring", subject: aTarget,
		// A model may be retired on purpose, so it is missed for an hour only.
		expr:        fmt.Sprintf("%s or on () absent(%s) and on () %s", missed, promql.Or(g.replicas(), g.Outage(), g.ScaledToZero()), catalog.Up),
		wait:        15 * time.Minute,
		summary:     `There are no metrics of {{ or $labels.model_name "any engine" }}`,
		description: "No replica has been known for over 15 minutes, up or down, so the other alerts cannot fire.",
		fires: func(s *story) firing {
			r := s.replica("A target answers, but its metrics are gone", 0)
			r.set(catalog.OutputTokens, rising(6000).until(5, gone))
			r.answers(steady(1))
			return firing{labels: r.deployment()}
		},
		quiet: func(s *story) { s.replica("An engine is idle", 0).set(catalog.OutputTokens, steady(0)) },
	})
}
