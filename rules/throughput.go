package rules

import (
	"cmp"
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

// lowThroughput tells a fall in capacity from a fall in demand by the queue.
func (g *generator) lowThroughput() {
	const name = "LowThroughput"
	for _, o := range g.minimumsOf(figure.Throughput) {
		if !g.needs(name, catalog.OutputTokens, catalog.QueuedRequests) {
			return
		}
		output := g.Record("deployment:booster_output_tokens:rate5m", "", g.Once(g.Series(catalog.OutputTokens, rate5m)))
		usual := g.Record("deployment:booster_output_tokens:p75_rate5m_1h", "The recent level, which a fall takes 45 minutes to pull down.",
			fmt.Sprintf("quantile_over_time(0.75, %s[1h])", output))
		isLow, limits, low := fmt.Sprintf("%s < %s / 2", output, usual), "under half of its level in the last hour", cmp.Or(o.Target, 100)/10
		if o.Target > 0 {
			isLow, limits = all(isLow, fmt.Sprintf("%s < %s", output, promql.Number(o.Target))), fmt.Sprintf("under the target of %s, and %s", o.target(), limits)
		}
		falls := func(r replica, waiting float64) {
			before := max(o.Target, 100) * 60
			r.set(catalog.OutputTokens, rising(before).until(17, rising(low*60).from(17*before)))
			r.set(catalog.QueuedRequests, steady(waiting))
		}
		g.add(alert{
			name: name, group: objectivesGroup, severity: critical, component: "engine", goals: []goal{o}, labels: o.labels(), isSymptom: true,
			expr: all(
				g.Among(o.For, "("+isLow+")"),
				fmt.Sprintf("%s > %s", usual, g.replicas()), // Under a token a second each, they only answer probes.
				g.queue()+" >= 1"),
			wait: 3 * time.Minute, linger: 5 * time.Minute,
			summary:     "Output of " + g.theDeployment() + " has fallen while requests wait",
			description: "Output is {{ $value | humanize }} tok/s: " + limits + ".",
			fires: func(s *story) firing {
				r := s.replica("Output falls to a tenth while requests wait", 0)
				falls(r, 20)
				return firing{r.deployment(), low}
			},
			quiet: func(s *story) { falls(s.replica("Output falls to a tenth, and nothing waits", 0), 0) },
		})
	}
}
