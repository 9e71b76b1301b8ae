package measure

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// dropRepeated removes our exporter's token series for each model whose engines
// are scraped themselves. No label says which replica a sidecar speaks for, so
// this is the only choice that never counts a token twice.
func (r *run) dropRepeated(found []model.LabelSet, dialectOf func(model.LabelSet) catalog.Dialect) []model.LabelSet {
	direct := map[string]bool{}
	for _, series := range found {
		if d := dialectOf(series); d.IsEngine() && d != catalog.Exporter && r.Engines.Matches(series) {
			// An engine that names no model may have been given a name by its scrape.
			direct[catalog.ModelOf(series)], direct[""] = true, true
		}
	}
	return slices.DeleteFunc(found, func(series model.LabelSet) bool {
		return dialectOf(series) == catalog.Exporter && direct[catalog.ModelOf(series)]
	})
}

// traceRelayed finds when an exporter could not reach its engines. The
// exporter's own "up" says nothing of them.
func (r *run) traceRelayed(ctx context.Context, t *target, grid timespan.Grid) error {
	for _, p := range t.references {
		selector := promql.Metric(catalog.EngineUp).Equal(t.identity).OneOf(catalog.EngineLabel, string(p.labels[catalog.EngineLabel]))
		worst, err := r.client.Steps(ctx, grid, func(w time.Duration) string { return over("min_over_time", selector, w) })
		if err != nil {
			return err
		}
		var suspect []timespan.Span
		for _, s := range worst {
			for _, point := range s.Points {
				if point.V == 0 {
					suspect = append(suspect, grid.At(grid.Index(point.T)))
				}
			}
		}
		for _, window := range timespan.Join(suspect, 0) {
			found, err := r.client.Samples(ctx, selector, window)
			if err != nil {
				return err
			}
			for _, s := range found {
				p.engineDown = p.engineDown.Plus(failures(s.Points, t.interval))
			}
		}
	}
	return nil
}

// relayedEngines returns the addresses of a model's engines, as the exporter that speaks for them gives them.
func (t *target) relayedEngines(modelName string) string {
	var addresses []string
	for _, p := range t.references {
		if catalog.ModelOf(p.labels) == modelName {
			addresses = append(addresses, string(p.labels[catalog.EngineLabel]))
		}
	}
	slices.Sort(addresses)
	return strings.Join(slices.Compact(addresses), ", ")
}

// engineDown returns when the target reached none of a model's engines.
func (t *target) engineDown(name string) timespan.Spans {
	var down, served timespan.Spans
	for _, p := range t.references {
		if catalog.ModelOf(p.labels) == name {
			down, served = down.Plus(p.engineDown), served.Plus(p.scraped.Minus(p.engineDown))
		}
	}
	return down.Minus(served)
}

// withDown turns the scraped time within down into downtime.
func (p Presence) withDown(down timespan.Spans) Presence {
	if len(down) == 0 {
		return p
	}
	served := p.Scraped.Minus(down)
	return Presence{served, p.Bridged, p.Down.Plus(p.Scraped.Minus(served))}
}
