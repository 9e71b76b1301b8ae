package analyzer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gpubooster/analyzer/baseline"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// Baselines returns a configuration with the targets that each deployment met in a span.
func (a *Analyzer) Baselines(ctx context.Context, span timespan.Span) (*baseline.File, error) {
	request := a.request
	request.Span = span
	m, err := measure.Measure(ctx, a.client, request)
	if err != nil {
		return nil, err
	}
	if m.Partial {
		return nil, fmt.Errorf("%s warned %q, so its answers may lack data; try again when it is well", a.client, m.Warnings)
	}
	file := &baseline.File{Span: span, Simulated: m.Simulated, Source: a.config}
	for _, g := range m.Deployments {
		file.Baselines = append(file.Baselines, baseline.Fit(m, g))
	}
	if !slices.ContainsFunc(file.Baselines, func(b baseline.Baseline) bool { return b.Requests > 0 }) {
		return nil, errors.New("no deployment has enough traffic in this range to fit a target to; choose a longer --range")
	}
	return file, nil
}

// An UnfitDefault is a default latency target that a deployment missed nearly all the time.
type UnfitDefault struct {
	Deployment deployment.ID
	Objective  slo.Objective
}

// UnfitDefaults looks at a span, and at no less than the day up to its end: a short
// span may lie within one incident.
func (a *Analyzer) UnfitDefaults(ctx context.Context, span timespan.Span) ([]UnfitDefault, error) {
	if !slices.ContainsFunc(a.config.Objectives, baseline.IsDefaultLatency) {
		return nil, nil
	}
	request := a.request
	request.Span = timespan.Span{From: min(span.From, span.To.Add(-24*time.Hour)), To: span.To}
	m, err := measure.Measure(ctx, a.client, request)
	switch {
	case measure.IsEmpty(err):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return unfitDefaults(m, a.config), nil
	}
}

func unfitDefaults(m *measure.Measurement, cfg *config.Config) (all []UnfitDefault) {
	for _, g := range m.Deployments {
		for _, o := range baseline.Unfit(m, g, cfg.For(g.ID)) {
			all = append(all, UnfitDefault{g.ID, o})
		}
	}
	return all
}

// unfitWarnings points to init if any default is unfit.
func unfitWarnings(m *measure.Measurement, cfg *config.Config) []string {
	var missed []string
	for _, u := range unfitDefaults(m, cfg) {
		missed = append(missed, fmt.Sprintf("%s %s for %s", u.Objective.Name(), report.Target(u.Objective), u.Deployment))
	}
	if len(missed) == 0 {
		return nil
	}
	return []string{"A default target was missed nearly all the time: " + report.List(missed, 3) +
		`. If that is normal there, "booster-analyze init" writes targets from history.`}
}
