package rules

import (
	"fmt"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// An UnfitDefault is a default latency target that a deployment missed nearly all the time. A
// page for it would never end, so there it has only the warning of a slow burn.
type UnfitDefault struct {
	Deployment deployment.ID
	Objective  slo.Objective
}

// String says what that means for the rules, and what to do.
func (u UnfitDefault) String() string {
	return report.OneLine(fmt.Sprintf(`%s missed the default %s %s nearly all the time, so that target warns there and does not page. Set one with "booster-analyze init".`,
		u.Deployment, u.Objective.Name(), report.Target(u.Objective)))
}

// spareUnfit keeps an alert from paging for the unfit defaults among its goals, and has a warning point to init.
func (g *generator) spareUnfit(a alert) alert {
	var spared []string
	for _, u := range g.unfit {
		if !slices.ContainsFunc(a.goals, func(o goal) bool { return o.Objective == u.Objective }) {
			continue
		}
		series := promql.Metric(allowedEvents).OneOf(slaLabel, u.Objective.Name())
		for _, label := range g.ByDeployment() {
			series = series.OneOf(label, string(u.Deployment.Series()[label]))
		}
		spared = append(spared, series.String())
	}
	switch {
	case len(spared) == 0:
	case a.severity == critical:
		a.expr = promql.Unless(a.expr, g.ByDeployment().With(slaLabel), promql.Or(spared...))
	default:
		a.description += ` If this is a default target that never suited the deployment, set one with "booster-analyze init".`
	}
	return a
}

// isSpared reports whether an alert leaves out a goal for the deployment of some labels.
func (s *Set) isSpared(a alert, o goal, labels model.LabelSet) bool {
	return a.severity == critical && slices.ContainsFunc(s.unfit, func(u UnfitDefault) bool {
		return u.Objective == o.Objective && u.Deployment.Is(s.writer.Of(labels))
	})
}
