package rules

import (
	"fmt"
	"slices"

	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/slo"
)

// budgets has the share of events that may be bad, for each deployment and objective. Other
// rules join with it, so that an override adds one short rule and no copy of a long one.
const budgets = "deployment:booster_budget:ratio"

// recordBudgets records the budgets, and each percentile's late samples by the target of their deployment.
// It runs before the alerts, which then find those records by name.
func (g *generator) recordBudgets() {
	known := g.KnownDeployments()
	if known == "" {
		return
	}
	goals := g.goals(slo.Objective.HasBudget)
	for _, sameFigure := range groupBy(goals, func(o goal) figure.Figure { return o.Figure }) {
		var limits []figure.Limit
		slices.Reverse(sameFigure) // The general goal goes first, so that an override only adds lines.
		for _, sameTarget := range groupBy(sameFigure, func(o goal) float64 { return o.Target }) {
			var deployments []string
			for _, o := range sameTarget {
				deployments = append(deployments, chosenFrom(known, o.For))
			}
			o := sameTarget[0]
			g.addRecord(budgets, "", fmt.Sprintf("%s * %s", promql.Number(o.Budget()), promql.Or(deployments...)), o.labels())
			limits = append(limits, figure.Limit{Value: o.Target, Among: promql.Metric(budgets).Equal(o.labels()).String()})
		}
		if f := sameFigure[0].Figure; f.Stat == figure.StatQuantile {
			f.LateQuery(g.Writer, limits...)
		}
	}
}

// chosenFrom selects some deployments in a record.
func chosenFrom(record string, choice deployment.Choice) string {
	expr := choice.Only.Named(record).String()
	for _, other := range choice.Except {
		expr = promql.Unless(expr, nil, other.Named(record).String())
	}
	return expr
}

// groupBy gathers the goals that have the same key, in the order of each key's first goal.
func groupBy[K comparable](goals []goal, key func(goal) K) (groups [][]goal) {
	for _, o := range goals {
		i := slices.IndexFunc(groups, func(others []goal) bool { return key(others[0]) == key(o) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], o)
	}
	return groups
}
