package measure

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// onlyProbed holds when each group served nothing but probes.
type onlyProbed map[*Group][]query.Span

// dropFine empties the fine tiles that have probes, which over a long range could
// add up to an incident. One without a first token may be a stall, and stays.
func (p onlyProbed) dropFine(fine query.Grid) {
	for g, spans := range p {
		for _, span := range query.Join(spans, 0) {
			for i := fine.Index(span.From + 1); i <= fine.Index(span.To); i++ {
				t, tile := &g.Fine[i], fine.Tile(i)
				if tile.Clip(span) == tile && t.Counters[catalog.OutputTokens]+t.Histograms[catalog.TTFT].Count > 0 {
					makeIdle(t)
				}
			}
		}
	}
}

// dropProbes empties the tiles in which a model served only the launcher's
// one-token probes, so that it counts as idle there and they earn it no verdict.
func (r *run) dropProbes(ctx context.Context, m *Measurement) (onlyProbed, error) {
	// The launcher is another target, scraped at other moments than the engine.
	selector := r.Launchers().Named(catalog.LauncherProbeTokens).OneOf(catalog.KindLabel, catalog.ProbeOutput)
	found, err := r.client.Tiles(ctx, r.grid, func(w time.Duration) parser.Expr {
		return query.Call("increase", selector.Over(w+lookback))
	})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	probes, probed := map[string][]float64{}, onlyProbed{}
	for _, s := range found {
		name := catalog.ModelOf(s.Labels)
		if probes[name] == nil {
			probes[name] = make([]float64, r.grid.Len()+1)
		}
		for _, p := range s.Points {
			probes[name][r.grid.Index(p.T)] += math.Ceil(p.V)
		}
	}
	for i := range r.grid.Len() {
		allIdle := true
		for _, g := range m.Models {
			sent := probes[g.Model]
			if len(m.Models) == 1 && len(probes) == 1 {
				for _, only := range probes {
					sent = only // The engine may name no model.
				}
			}
			if tokens := g.Tiles[i].Counters[catalog.OutputTokens]; tokens > 0 && (sent == nil || tokens > max(sent[i], sent[i+1]) || g.Tiles[i].Errors.AtLeast > 0) {
				allIdle = false
			} else if tokens > 0 {
				makeIdle(&g.Tiles[i])
				probed[g] = append(probed[g], r.grid.Tile(i))
			}
		}
		if allIdle && m.Total.Tiles[i].Counters[catalog.OutputTokens] > 0 {
			makeIdle(&m.Total.Tiles[i])
			probed[m.Total] = append(probed[m.Total], r.grid.Tile(i))
		}
	}
	return probed, nil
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
	t.Cache, t.Errors = tally.Cache{}, tally.Errors{}
}
