package measure

import (
	"context"
	"math"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// probeTokens holds the output tokens of each launcher's own requests, in and around each step.
type probeTokens struct {
	scheme deployment.Scheme
	series []*gauge
}

func (r *run) readProbes(ctx context.Context) (probeTokens, error) {
	// The launcher is another target, scraped at other moments than the engine.
	around := fold{func(s promql.Selector, step time.Duration) string { return over("increase", s, step+2*r.interval) }, foldMean.store}
	series, err := r.readGauge(ctx, r.grid, nil, r.Launchers().OneOf(catalog.KindLabel, catalog.ProbeOutput), catalog.LauncherProbeTokens, around)
	return probeTokens{r.Scheme, series}, err
}

// drop empties the steps in which a deployment served only its launchers' requests, so that it
// counts as idle there and they earn it no verdict.
func (p probeTokens) drop(m *Measurement, d *Group) {
	sent := make([]float64, m.Grid.Len()+1)
	for _, s := range p.series {
		// The engine may name no model.
		isOfModel := catalog.ModelOf(s.labels) == d.Model || len(m.Deployments) == 1
		for i, v := range s.steps {
			if isOfModel && p.scheme.MayBelongTo(s.labels, d.ID) {
				sent[i] += math.Ceil(v.V)
			}
		}
	}
	var probed []timespan.Span
	for i := range d.Steps {
		tokens := d.Steps[i].Counters[catalog.OutputTokens]
		if tokens > 0 && tokens <= max(sent[i], sent[i+1]) && figure.ErrorRatio.Events(&d.Steps[i], 0).Bad.Lower == 0 {
			makeIdle(&d.Steps[i])
			probed = append(probed, m.Grid.At(i))
		}
	}
	// Over a long range, probes in the fine steps could add up to an incident.
	for _, span := range timespan.Join(probed, 0) {
		for i := m.Fine.Index(span.From + 1); i <= m.Fine.Index(span.To); i++ {
			if step := m.Fine.At(i); step.Clip(span) == step {
				makeIdle(&d.Fine[i])
			}
		}
	}
}

func makeIdle(t *tally.Tally) {
	for s := range t.Counters {
		t.Counters[s] = 0
	}
	for s := range t.Histograms {
		t.Histograms[s] = tally.Histogram{}
	}
	// A scrape may have caught a probe in the engine.
	if running, ok := t.Gauges[catalog.RunningRequests]; ok && running.Max <= 1 {
		t.Gauges[catalog.RunningRequests] = tally.Gauge{Seconds: running.Seconds}
	}
}
