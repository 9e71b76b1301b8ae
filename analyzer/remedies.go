package analyzer

import (
	"cmp"
	"slices"

	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/config"
)

// mostSized bounds the fits of one report, each of which takes a good part of a second.
const mostSized = 3

// CanBeSized reports whether a forecast is tried for a finding: a fault with a change to all replicas.
func CanBeSized(f diagnose.Finding) bool {
	return f.Kind == diagnose.Fault && f.Change != nil && f.Replicas == nil
}

// sizeAdvice replays the first change that each of the worst deployments is advised, on the traffic of its worst incident.
// Their headroom gets a forecast from the same fit. A fit for that alone would take longer than the rest of a day's report.
func (r *Result) sizeAdvice(m *measure.Measurement, episodes []*episode, cfg *config.Config) {
	var sized []*measure.Group
	for i := range r.Findings {
		f := &r.Findings[i]
		if !CanBeSized(*f) || len(sized) == mostSized {
			continue
		}
		explained := slices.DeleteFunc(slices.Clone(episodes), func(e *episode) bool {
			return !e.whole.Group.Is(f.Deployment) || !slices.Contains(e.findings, f.ID) || slices.Contains(sized, e.whole.Group)
		})
		if len(explained) == 0 {
			continue
		}
		worst := slices.MaxFunc(explained, func(a, b *episode) int { return cmp.Compare(a.harm(), b.harm()) })
		sized = append(sized, worst.whole.Group)
		// The episode may have been found in another measurement than m.
		history := slices.IndexFunc(m.Deployments, func(g *measure.Group) bool { return g.Is(f.Deployment) })
		if history < 0 {
			continue
		}
		// Without a fit that can be trusted, the advice stands without a number.
		fitted, err := planning.Fit(m, m.Deployments[history], cfg)
		if err != nil {
			continue
		}
		f.Forecasts = fitted.Remedies(worst.window, *f.Change, worst.objectives)
		if model := r.Model(f.Deployment); model != nil && model.Headroom != nil {
			model.Headroom.Forecast = fitted.Headroom(cfg.For(f.Deployment))
		}
	}
}
