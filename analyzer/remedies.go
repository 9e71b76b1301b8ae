package analyzer

import (
	"cmp"
	"slices"

	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
)

// CanBeSized reports whether a forecast is tried for a finding: a fault with a change to all replicas.
func CanBeSized(f diagnose.Finding) bool {
	return f.Kind == diagnose.Fault && f.Change != nil && f.Replicas == nil
}

// sizeAdvice replays the first change that each of the worst deployments is advised, on the traffic of its worst incident.
func (r *Result) sizeAdvice(models *fits, episodes []*episode) {
	var sized []*measure.Group
	for i := range r.Findings {
		f := &r.Findings[i]
		if !CanBeSized(*f) {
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
		// Without a fit, the advice stands without a number.
		if fitted := models.of(f.Deployment); fitted != nil {
			f.Forecasts = fitted.Remedies(worst.window, *f.Change, worst.objectives)
		}
	}
}
