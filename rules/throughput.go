package rules

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
)

// lowThroughput tells a fall in capacity from a fall in demand by the queue.
func (g *generator) lowThroughput() {
	const name = "LowThroughput"
	for _, o := range g.minimumOf(name, catalog.OutputTokens.Rate()) {
		if !g.needs(name, catalog.OutputTokens, catalog.WaitingRequests) {
			return
		}
		output := g.record("model:booster_output_tokens:rate5m", "", perModel(g.Series(catalog.OutputTokens, rate5m)))
		usual := g.record("model:booster_output_tokens:p75_rate5m_1h", "The recent level, which a fall takes 45 minutes to pull down.",
			fmt.Sprintf("quantile_over_time(0.75, %s[1h])", output))
		falls := func(r replica, waiting float64) {
			before := max(o.Target, 100) * 60
			r.set(catalog.OutputTokens, rising(before).until(20, rising(o.Target/10*60).from(20*before)))
			r.set(catalog.WaitingRequests, steady(waiting))
		}
		g.add(alert{
			name: name, group: objectivesGroup, severity: critical, component: "engine", goal: &o,
			expr: all(
				fmt.Sprintf("%s < %s", o.of(output), number(o.Target)),
				fmt.Sprintf("%s < %s / 2", output, usual),
				fmt.Sprintf("%s > %s", usual, g.replicas()), // Under a token a second each, they only answer probes.
				g.queue()+" >= 1"),
			wait: 2 * time.Minute, linger: 5 * time.Minute,
			summary:     "Output of " + theModel + " has fallen while requests wait",
			description: fmt.Sprintf("Output is {{ $value | humanize }} tok/s: under the target of %s, and under half of its level in the last hour.", o.target()),
			fires: func(s *story) firing {
				r := s.replica("Output falls to a tenth while requests wait", 0)
				falls(r, 20)
				return firing{r.model(), o.Target / 10}
			},
			quiet: func(s *story) { falls(s.replica("Output falls to a tenth, and nothing waits", 0), 0) },
		})
	}
}
