package measure

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// A gauge is one series with its readings in each tile.
type gauge struct {
	labels model.LabelSet
	tiles  []tally.Value
}

// A fold is a PromQL function over a tile, and the place for its result.
type fold struct {
	function string
	store    func(*tally.Value, float64)
}

var (
	foldMean = fold{"avg_over_time", func(v *tally.Value, x float64) { v.V, v.Present = x, true }}
	foldMax  = fold{"max_over_time", func(v *tally.Value, x float64) { v.Max = x }}
	// foldCount leaves a number of samples in Seconds, for the caller to convert.
	foldCount = fold{"count_over_time", func(v *tally.Value, x float64) { v.Seconds = x }}
)

// readGauge folds each tile of the series of one metric into gauges, adding
// those that are new.
func (r *run) readGauge(ctx context.Context, gauges []*gauge, selector query.Selector, name string, folds ...fold) ([]*gauge, error) {
	byLabels := map[model.Fingerprint]*gauge{}
	for _, g := range gauges {
		byLabels[g.labels.Fingerprint()] = g
	}
	selector = selector.Named(name)
	for _, f := range folds {
		found, err := r.client.Tiles(ctx, r.grid, func(w time.Duration) parser.Expr { return query.Call(f.function, selector.Over(w)) })
		if err != nil {
			return nil, err
		}
		for _, s := range found {
			s.Labels[model.MetricNameLabel] = model.LabelValue(name)
			key := s.Labels.Fingerprint()
			if byLabels[key] == nil {
				byLabels[key] = &gauge{s.Labels, make([]tally.Value, r.grid.Len())}
				gauges = append(gauges, byLabels[key])
			}
			for _, p := range s.Points {
				f.store(&byLabels[key].tiles[r.grid.Index(p.T)], p.V)
			}
		}
	}
	return slices.Clip(gauges), nil
}
