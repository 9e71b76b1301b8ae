package measure

import (
	"context"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// dropFirstLoads keeps the time in which a launcher first loaded a model from
// counting as an outage: a model that has not served yet cannot be down. That
// holds if the load began within the range and needed no restart.
func (r *run) dropFirstLoads(ctx context.Context, m *Measurement) error {
	var loads query.Spans
	for _, g := range m.Models {
		// A close-up is too short to tell whether the model had served before.
		if r.CloseUp || len(g.Down) == 0 || len(g.Scraped) == 0 || g.Down[0].From <= r.Span.From {
			continue
		}
		load := query.Span{From: g.Down[0].From, To: g.Scraped[0].From}
		if load.To <= load.From {
			continue
		}
		// The launcher of a command learns the model's name only after the load.
		selector := r.Launchers().Named(catalog.LauncherRestarts).OneOf(catalog.ModelLabel, g.Model, "")
		restarts, err := r.client.Instant(ctx, query.Call("max_over_time", selector.Over(load.Duration())), load.To)
		if err != nil {
			return err
		}
		if len(restarts) == 0 || slices.ContainsFunc(restarts, func(s query.Series) bool { return s.Points[0].V > 0 }) {
			continue
		}
		loads, g.Down = loads.Plus(query.Spans{load}), g.Down.Minus(query.Spans{load})
		for _, replica := range g.Replicas {
			replica.Down = replica.Down.Minus(query.Spans{load})
		}
	}
	for _, g := range m.Models {
		loads = loads.Minus(g.Down)
	}
	m.Total.Down = m.Total.Down.Minus(loads)
	return nil
}
