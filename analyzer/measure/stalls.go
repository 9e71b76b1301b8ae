package measure

import (
	"context"
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// findStalls looks at each of a target's data-parallel engines on its own, since the others hide one that hangs.
func (r *run) findStalls(ctx context.Context, d *readings, steps, fine table) (stalls []Stall, err error) {
	if !d.isEngine() {
		return nil, nil
	}
	counters, gauges := fine, steps
	if r.grid.Step <= r.fine.Step {
		counters = steps
	}
	scraped := d.presence(d.scraped, r.Span).Scraped
	for _, engine := range counters.engines() {
		still := counters.stepsWhere(engine, []*catalog.Signal{catalog.OutputTokens, catalog.PromptTokens}, nil, figure.IsStill)
		if still = still.Within(scraped).Lasting(figure.ShortestStall); len(still) == 0 {
			continue
		}
		// Most engines that are still are idle. Only a long range needs a closer look to tell.
		if gauges.grid.Step != counters.grid.Step {
			if gauges, err = r.readHeldRequests(ctx, d); err != nil {
				return nil, err
			}
		}
		held := gauges.stepsWhere(engine, heldSignals, still, figure.HoldsRequests)
		for _, span := range held.Within(still).Lasting(figure.ShortestStall) {
			stalls = append(stalls, Stall{span, string(engine)})
		}
	}
	return stalls, nil
}

var heldSignals = []*catalog.Signal{catalog.RunningRequests, catalog.WaitingRequests}

// readHeldRequests reads a target's running and waiting requests on the fine grid.
func (r *run) readHeldRequests(ctx context.Context, d *readings) (table, error) {
	t := table{grid: r.fine}
	for _, name := range r.names.where(func(m catalog.Metric) bool { return slices.Contains(heldSignals, m.Signal) }) {
		gauges, err := r.readGauge(ctx, r.fine, nil, promql.Selector{}.Equal(d.identity), name, foldMean)
		if err != nil {
			return t, err
		}
		for _, g := range gauges {
			for i := range g.steps {
				g.steps[i].Seconds = 1
			}
			t.labels, t.rows = append(t.labels, g.labels), append(t.rows, g.steps)
		}
	}
	return t, nil
}

// engines returns the values of the engine label, which may be empty.
func (t table) engines() []model.LabelValue {
	engines := map[model.LabelValue]bool{}
	for _, series := range t.labels {
		engines[series[catalog.EngineLabel]] = true
	}
	return slices.Sorted(maps.Keys(engines))
}

// stepsWhere returns the steps in which a condition holds for the signals of one engine.
// Unless among is nil, it tries only the steps that touch those times.
func (t table) stepsWhere(engine model.LabelValue, signals []*catalog.Signal, among timespan.Spans, holds func(*tally.Tally) bool) timespan.Spans {
	var own table
	metrics := catalog.Metrics(signals...)
	for j, series := range t.labels {
		isWanted := func(m catalog.Metric) bool { return m.Name == string(series[model.MetricNameLabel]) }
		if series[catalog.EngineLabel] == engine && slices.ContainsFunc(metrics, isWanted) {
			own.labels, own.rows = append(own.labels, series), append(own.rows, t.rows[j])
		}
	}
	var spans []timespan.Span
	reader, column := tally.NewReader(signals, own.labels), make([]tally.Value, len(own.rows))
	for i := range t.grid.Len() {
		isBusy := false
		for j, row := range own.rows {
			column[j], isBusy = row[i], isBusy || row[i].V > 0
		}
		// A step with tokens cannot be still, which spares tallying most steps.
		isRuledOut := isBusy
		if among != nil {
			isRuledOut = among.Inside(t.grid.At(i)).Duration() == 0
		}
		if !isRuledOut && holds(new(reader.Read(column))) {
			spans = append(spans, t.grid.At(i))
		}
	}
	return timespan.Join(spans, 0)
}
