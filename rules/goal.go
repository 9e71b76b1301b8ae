package rules

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// A goal is an objective with the deployments that share it.
type goal struct{ config.Goal }

// goals returns those for which keep is true.
func (g *generator) goals(keep func(slo.Objective) bool) (goals []goal) {
	for _, o := range g.cfg.Goals() {
		if keep(o.Objective) {
			// With an override for each deployment, every one would otherwise list all before it.
			o.For.Except = slices.DeleteFunc(slices.Clone(o.For.Except), func(other promql.Selector) bool { return areDisjoint(o.For.Only, other) })
			goals = append(goals, goal{o})
		}
	}
	return goals
}

// areDisjoint reports whether one selector requires a value that the other refuses.
func areDisjoint(one, other promql.Selector) bool {
	return slices.ContainsFunc(one, func(m *labels.Matcher) bool {
		return m.Type == labels.MatchEqual && !accepts(other, model.LabelName(m.Name), model.LabelValue(m.Value))
	})
}

// minimumsOf returns the goals that set a lower limit on a figure, and then one with no
// target for the deployments that have none.
func (g *generator) minimumsOf(f figure.Figure) []goal {
	goals := g.goals(func(o slo.Objective) bool { return o.Figure == f && o.Comparison == slo.AtLeast && o.Target > 0 })
	if rest, exist := without(goals); exist {
		goals = append(goals, goal{config.Goal{Figure: f, Comparison: slo.AtLeast, For: rest}})
	}
	return goals
}

// without returns the deployments that have none of the goals, unless one of those is the general one.
func without(goals []goal) (rest deployment.Choice, exist bool) {
	for _, o := range goals {
		if o.For.Only == nil {
			return rest, false
		}
		rest.Except = append(rest.Except, o.For.Only)
	}
	return rest, true
}

// labels returns those that tell a goal's alerts and records from another's.
func (o goal) labels() model.LabelSet {
	if o.Target == 0 && o.Comparison == slo.AtLeast {
		return model.LabelSet{slaLabel: model.LabelValue(o.Name())}
	}
	return model.LabelSet{slaLabel: model.LabelValue(o.Name()), "target": model.LabelValue(o.target())}
}

const slaLabel model.LabelName = "sla"

func (o goal) target() string { return strings.TrimLeft(report.Target(o.Objective), "≤≥ ") }

func percent(v float64) string { return report.Quantity(v, catalog.Ratio) }
