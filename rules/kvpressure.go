package rules

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// kvPressure needs preemptions, since a full cache alone costs nothing.
func (g *generator) kvPressure() {
	const name = "KVCachePressure"
	if !g.needs(name, catalog.KVUsage, catalog.Preemptions) {
		return
	}
	// With a window as long as the wait, any burst would fire, and after its end.
	fullest := promql.Aggregate("max", g.ByReplica(), g.Series(catalog.KVUsage, promql.Over("max_over_time", "2m")))
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "cache",
		expr: g.PerDeployment(fmt.Sprintf("%s * 60 >= 1 and %s > 0.9", g.PerReplica(g.Series(catalog.Preemptions, rate5m)), fullest)),
		wait: 5 * time.Minute, linger: 10 * time.Minute,
		summary:     "The KV cache of " + g.theDeployment() + " is full and requests are preempted",
		description: "Replicas with a KV cache over 90% full preempt {{ $value | humanize }} requests a minute.",
		fires: func(s *story) firing {
			r := s.replica("The cache is full and requests are preempted", 0)
			r.set(catalog.KVUsage, steady(0.99))
			r.set(catalog.Preemptions, rising(12))
			return firing{r.deployment(), 12}
		},
		quiet: func(s *story) {
			r := s.replica("The cache is full, and preempts only in a burst before it empties", 0)
			r.set(catalog.KVUsage, steady(0.99).until(25, steady(0.2)))
			r.set(catalog.Preemptions, burst(50, 20, 24))
		},
	})
}
