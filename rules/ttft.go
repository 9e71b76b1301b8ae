package rules

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/slo"
)

// mainTTFT returns the goals on TTFT's p95 or, if there is none, on its first other percentile.
func (g *generator) mainTTFT() []goal {
	all := g.goals(func(o slo.Objective) bool { return o.Figure.Signal == catalog.TTFT && o.Budget() > 0 })
	main := figure.Percentile(catalog.TTFT, 95)
	if len(all) > 0 && !slices.ContainsFunc(all, func(o goal) bool { return o.Figure == main }) {
		main = all[0].Figure
	}
	return slices.DeleteFunc(all, func(o goal) bool { return o.Figure != main })
}

// highTTFT fires when 15 minutes' budget is gone: at once in a sharp rise, or after a mild one has lasted.
func (g *generator) highTTFT() {
	const name = "HighTTFT"
	var goals []goal
	var requests string
	for _, o := range g.mainTTFT() {
		if q, ok := g.recordEvents(name, o); ok {
			goals, requests = append(goals, o), q.Requests
		}
	}
	if len(g.mainTTFT()) == 0 {
		g.silence(name, "no objective sets a percentile of TTFT")
	}
	if len(goals) == 0 {
		return
	}
	now := ofGoals(g.burnRate("5m"), goals)
	sharp := fmt.Sprintf("%s > %s and %s * 300 >= %d", now, promql.Number(burn{factor: 3}.limit(goals[0].Budget())), badEvents, minBadEvents)
	lasting := fmt.Sprintf("%s > 1 and %s > 1 and %s", now, g.burnRate("15m"), enoughBadEvents("15m"))
	g.add(g.tell(alert{
		name: name, group: objectivesGroup, severity: critical, component: "engine", goals: goals, isSymptom: true,
		expr: all(promql.Or(sharp, lasting), g.inUse(requests)),
		wait: time.Minute, linger: 5 * time.Minute,
		summary:     fmt.Sprintf("%s of %s is over {{ $labels.target }}", goals[0].Figure.Title, g.theDeployment()),
		description: fmt.Sprintf("In the last 5 minutes, %s times as many first tokens were late as the objective allows.", multiple),
	}, plot{
		"Too many requests are slow", func(o goal) float64 { return (1 + o.Budget()) / 2 },
		"Every request is slow, but there is one in two minutes", 0.5, func(goal) float64 { return 1 },
	}))
}
