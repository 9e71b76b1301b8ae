package rules

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// A goal is an objective with the models that share it. Each gets a rule of its own.
type goal struct {
	slo.Objective
	// models chooses them by name.
	models query.Selector
}

// goals is distinct, but silences the alert if there is none.
func (g *generator) goals(name, wanted string, choose func([]slo.Objective) []slo.Objective) []goal {
	goals := g.distinct(choose)
	if len(goals) == 0 {
		g.silence(name, "no objective sets "+wanted)
	}
	return goals
}

// distinct returns the distinct objectives among those that choose picks from the
// list of each model.
func (g *generator) distinct(choose func([]slo.Objective) []slo.Objective) (goals []goal) {
	overridden := slices.Sorted(maps.Keys(g.cfg.Models))
	general := choose(g.cfg.Objectives)
	distinct := slices.Clone(general)
	for _, m := range overridden {
		for _, o := range choose(g.cfg.For(m)) {
			if !holds(distinct, o) {
				distinct = append(distinct, o)
			}
		}
	}
	for _, o := range distinct {
		isGeneral := holds(general, o)
		differing := slices.DeleteFunc(slices.Clone(overridden), func(m string) bool { return holds(choose(g.cfg.For(m)), o) == isGeneral })
		var models query.Selector
		if !isGeneral {
			models = models.OneOf(catalog.ModelLabel, differing...)
		} else if len(differing) > 0 {
			models = models.Except(catalog.ModelLabel, differing...)
		}
		goals = append(goals, goal{o, models})
	}
	return goals
}

func holds(list []slo.Objective, o slo.Objective) bool {
	return slices.ContainsFunc(list, func(p slo.Objective) bool {
		return p.Figure == o.Figure && p.Comparison == o.Comparison && p.Target == o.Target
	})
}

// where chooses the objectives for which keep is true.
func where(keep func(slo.Objective) bool) func([]slo.Objective) []slo.Objective {
	return func(list []slo.Objective) []slo.Objective {
		return slices.DeleteFunc(slices.Clone(list), func(o slo.Objective) bool { return !keep(o) })
	}
}

// minimumOf returns the goals that set a lower limit on a figure.
func (g *generator) minimumOf(name string, f catalog.Figure) []goal {
	return g.goals(name, "a minimum for "+f.ShortName(), where(func(o slo.Objective) bool {
		return o.Figure == f && o.Comparison == slo.AtLeast && o.Target > 0
	}))
}

// of selects the goal's models in a record.
func (o goal) of(record string) string {
	return slices.Concat(query.Selector{}.Named(record), o.models).String()
}

func (o goal) target() string { return strings.TrimLeft(report.Target(o.Objective), "≤≥ ") }

// number writes v for PromQL, without the noise of binary arithmetic.
func number(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }

func percent(v float64) string { return report.Quantity(v, catalog.Ratio) }
