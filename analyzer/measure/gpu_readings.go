package measure

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// readWeighed returns the series of a GPU metric, each step with its seconds.
func (r *run) readWeighed(ctx context.Context, selector promql.Selector, m catalog.Metric) ([]*gauge, error) {
	folds := []fold{foldMean}
	if m.Term.MaybePercent {
		folds = append(folds, foldMax)
	}
	gauges, err := r.readGauge(ctx, r.grid, nil, selector, m.Name, folds...)
	if err != nil {
		return nil, err
	}
	// Counting samples reads a series again, which pays only for one that
	// came or went, as it does when a GPU moves to another pod.
	var uneven []string
	for _, g := range gauges {
		if slices.ContainsFunc(g.steps, func(v tally.Value) bool { return !v.Present }) {
			uneven = append(uneven, string(g.labels[model.InstanceLabel]))
		}
	}
	if slices.Sort(uneven); len(uneven) > 0 {
		if gauges, err = r.readGauge(ctx, r.grid, gauges, r.GPUs.OneOf(model.InstanceLabel, slices.Compact(uneven)...), m.Name, foldCount); err != nil {
			return nil, err
		}
	}
	if m.Term.MaybePercent {
		rescalePercent(gauges)
	}
	r.weigh(gauges, m.Name != m.Term.Metric)
	return gauges, nil
}

// rescalePercent divides by 100 the series of each exporter that ever read above 1.
func rescalePercent(gauges []*gauge) {
	percent := map[model.LabelValue]bool{}
	for _, g := range gauges {
		if slices.ContainsFunc(g.steps, func(v tally.Value) bool { return v.Max > 1 }) {
			percent[g.labels[model.InstanceLabel]] = true
		}
	}
	for _, g := range gauges {
		if percent[g.labels[model.InstanceLabel]] {
			for i := range g.steps {
				g.steps[i].V /= 100
				g.steps[i].Max /= 100
			}
		}
	}
}

// weigh turns sample counts into seconds, at the rate of the recording rules or
// of the exporter's fullest step. A step that was not counted is whole.
func (r *run) weigh(gauges []*gauge, recorded bool) {
	perSecond := map[model.LabelValue]float64{}
	for _, g := range gauges {
		for i, v := range g.steps {
			instance := g.labels[model.InstanceLabel]
			perSecond[instance] = max(perSecond[instance], v.Seconds/r.grid.At(i).Duration().Seconds())
		}
	}
	for _, g := range gauges {
		for i := range g.steps {
			if v := &g.steps[i]; v.Seconds > 0 && recorded {
				v.Seconds *= query.GPUHistoryInterval.Seconds()
			} else if v.Seconds > 0 {
				v.Seconds /= perSecond[g.labels[model.InstanceLabel]]
			} else if v.Present {
				v.Seconds = r.grid.At(i).Duration().Seconds()
			}
		}
	}
}

// foldGPU makes one reading for each step of one card's series.
func foldGPU(gauges []*gauge, grid timespan.Grid) []gpuReading {
	// Each MIG instance has a part of the memory, so there its series are added.
	var names []model.LabelSet
	var seriesOf [][]*gauge
	for _, g := range gauges {
		name := deployment.Pick(g.labels, promql.Labels{model.MetricNameLabel, catalog.PartitionLabel, "gpu_id"})
		if i := slices.IndexFunc(names, name.Equal); i >= 0 {
			seriesOf[i] = append(seriesOf[i], g)
		} else {
			names, seriesOf = append(names, name), append(seriesOf, []*gauge{g})
		}
	}
	reader := tally.NewReader(catalog.GPUSignals[:], names)
	readings, column := make([]gpuReading, grid.Len()), make([]tally.Value, len(names))
	for i := range readings {
		length := grid.At(i).Duration().Seconds()
		for j, series := range seriesOf {
			column[j] = oneReading(series, i, length)
		}
		t := reader.Read(column)
		for s, signal := range catalog.GPUSignals {
			if g := t.Gauges[signal]; g.Seconds > 0 {
				readings[i].means[s], readings[i].seconds[s] = g.Mean(), float32(min(g.Seconds, length))
				if signal.Unit == catalog.Bytes {
					readings[i].means[s] = g.Integral / min(g.Seconds, length)
				}
			}
		}
	}
	return readings
}

// oneReading merges the series of one metric in a step. Those that follow each other, as when the card moves
// to another pod, are averaged. Of those side by side, the largest is the card's and the others are pods' shares.
func oneReading(series []*gauge, step int, length float64) tally.Value {
	var integral, seconds, largest float64
	for _, g := range series {
		if v := g.steps[step]; v.Present {
			integral, seconds, largest = integral+v.V*v.Seconds, seconds+v.Seconds, max(largest, v.V)
		}
	}
	const overlapping = 1.5
	switch {
	case seconds == 0:
		return tally.Value{}
	case seconds > overlapping*length:
		return tally.Value{Present: true, V: largest, Seconds: length}
	default:
		return tally.Value{Present: true, V: integral / seconds, Seconds: min(seconds, length)}
	}
}

// merge adds the readings that came from other exporters, or from the same one
// under another address. Of two for one step it keeps the longer.
func (g *GPU) merge(steps []gpuReading) {
	if g.steps == nil {
		g.steps = steps
		return
	}
	for i, theirs := range steps {
		own := &g.steps[i]
		for s := range theirs.means {
			if cmp.Or(cmp.Compare(theirs.seconds[s], own.seconds[s]), cmp.Compare(theirs.means[s], own.means[s])) > 0 {
				own.means[s], own.seconds[s] = theirs.means[s], theirs.seconds[s]
			}
		}
	}
}
