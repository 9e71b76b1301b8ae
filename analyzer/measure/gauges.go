package measure

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A gauge is one series with its readings in each step.
type gauge struct {
	labels model.LabelSet
	steps  []tally.Value
}

// A fold is a query over a step, and the place for its result.
type fold struct {
	write func(s promql.Selector, step time.Duration) string
	store func(*tally.Value, float64)
}

func overStep(function string) func(promql.Selector, time.Duration) string {
	return func(s promql.Selector, step time.Duration) string { return over(function, s, step) }
}

var (
	foldMean = fold{overStep("avg_over_time"), func(v *tally.Value, x float64) { v.V, v.Present = x, true }}
	foldMax  = fold{overStep("max_over_time"), func(v *tally.Value, x float64) { v.Max = x }}
	// foldCount leaves a number of samples in Seconds, for the caller to convert.
	foldCount = fold{overStep("count_over_time"), func(v *tally.Value, x float64) { v.Seconds = x }}
)

// readGauge folds each step of the series of one metric into gauges, adding
// those that are new.
func (r *run) readGauge(ctx context.Context, grid timespan.Grid, gauges []*gauge, selector promql.Selector, name string, folds ...fold) ([]*gauge, error) {
	byLabels := map[model.Fingerprint]*gauge{}
	for _, g := range gauges {
		byLabels[g.labels.Fingerprint()] = g
	}
	selector = selector.Named(name)
	for _, f := range folds {
		found, err := r.client.Steps(ctx, grid, func(w time.Duration) string { return f.write(selector, w) })
		if err != nil {
			return nil, err
		}
		for _, s := range found {
			s.Labels[model.MetricNameLabel] = model.LabelValue(name)
			key := s.Labels.Fingerprint()
			if byLabels[key] == nil {
				byLabels[key] = &gauge{s.Labels, make([]tally.Value, grid.Len())}
				gauges = append(gauges, byLabels[key])
			}
			for _, p := range s.Points {
				f.store(&byLabels[key].steps[grid.Index(p.T)], p.V)
			}
		}
	}
	return slices.Clip(gauges), nil
}
