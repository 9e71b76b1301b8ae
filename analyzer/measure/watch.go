package measure

import (
	"context"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Finest returns g's tallies on the finer of the two grids. They have at least
// the tokens and what Request.Watch needs.
func (m *Measurement) Finest(g *Group) (query.Grid, []tally.Tally) {
	if m.Grid.Step <= m.Fine.Step {
		return m.Grid, g.Tiles
	}
	return m.Fine, g.Fine
}

// A scan is one query that the server sums over replicas, and the place for its values.
type scan struct {
	expr string
	// histogram is set for a scan of buckets.
	histogram *catalog.Signal
	store     func(t *tally.Tally, edge, v float64)
}

// watch adds to the fine tiles just enough to tell when the watched objectives
// broke. It only points to where a close-up is due, so increase() will do.
func (r *run) watch(ctx context.Context, m *Measurement) error {
	if m.Grid.Step <= m.Fine.Step || len(r.Watch) == 0 {
		return nil
	}
	inventory, err := r.inventory()
	if err != nil {
		return err
	}
	var mu sync.Mutex
	return inParallel(ctx, r.scans(m, query.Writer{Inventory: inventory, Scope: r.Scope}), func(ctx context.Context, s scan) error {
		if s.expr == "" {
			return nil
		}
		expr, err := parser.NewParser(parser.Options{}).ParseExpr(query.Aggregate("sum", "model_name, le", s.expr))
		if err != nil {
			return err
		}
		found, err := r.client.InnerEdges(ctx, m.Fine, expr)
		mu.Lock()
		defer mu.Unlock()
		for _, series := range found {
			edge, _ := strconv.ParseFloat(string(series.Labels[model.BucketLabel]), 64)
			name := catalog.ModelOf(series.Labels)
			if s.histogram != nil && !math.IsInf(edge, 1) && !slices.Contains(inventory.Edges(s.histogram, name), edge) {
				continue // Only some of this model's replicas have the edge.
			}
			if i := slices.IndexFunc(m.Models, func(g *Group) bool { return g.Model == name }); i >= 0 {
				for _, p := range series.Points {
					s.store(&m.Models[i].Fine[m.Fine.Index(p.T)], edge, p.V)
				}
			}
		}
		return err
	})
}

func amend(t *tally.Tally, signal *catalog.Signal, change func(*tally.Histogram)) {
	h := t.Histograms[signal]
	if change(&h); t.Histograms == nil {
		t.Histograms = map[*catalog.Signal]tally.Histogram{}
	}
	t.Histograms[signal] = h
}

func (r *run) scans(m *Measurement, w query.Writer) (all []scan) {
	window := model.Duration(m.Fine.Step).String()
	// read picks between a signal's recorded series and its raw ones.
	read := func(raw string, signal *catalog.Signal, fold catalog.Fold, only query.Selector) string {
		if m.Recorded {
			return query.Over("last_over_time", window)(slices.Concat(r.Engines, only).Named(signal.Recorded(fold)).String())
		}
		return raw
	}
	growth := query.Over("increase", window)
	for _, signal := range catalog.EngineSignals {
		source := signal
		if m.Total.FromTap(signal.Mean()) {
			source = catalog.AtTap[signal]
		}
		edges, mean := r.watchedEdges(m, w.Inventory, signal, source)
		if len(edges) > 0 {
			all = append(all, scan{read(w.Buckets(source, growth, edges...), source, catalog.BucketIncrease, query.AtEdges(edges...)), source, func(t *tally.Tally, edge, v float64) {
				amend(t, signal, func(h *tally.Histogram) {
					if i, _ := slices.BinarySearch(h.Edges, edge); math.IsInf(edge, 1) {
						h.Count, h.Summed = v, v
					} else {
						h.Edges, h.Cumulative = slices.Insert(h.Edges, i, edge), slices.Insert(h.Cumulative, i, v)
					}
				})
			}})
		}
		if mean {
			all = append(all, scan{read(w.Sum(source, growth), source, catalog.SumIncrease, nil), nil, func(t *tally.Tally, _, v float64) {
				amend(t, signal, func(h *tally.Histogram) { h.Sum = v })
			}})
		}
	}
	failed, attempts := w.Errors(growth)
	failures, requests := catalog.HTTPErrors, catalog.HTTPRequests
	if m.Total.FromTap(catalog.RequestErrorRatio) {
		failures, requests = catalog.TapErrors, catalog.TapRequests
		failed, attempts = w.Series(failures, growth), w.Series(requests, growth)
		for _, signal := range []*catalog.Signal{catalog.TapAbandoned, catalog.TapRequests} {
			all = append(all, scan{read(w.Series(signal, growth), signal, catalog.Increase, nil), nil, func(t *tally.Tally, _, v float64) {
				t.Add(tally.Tally{Counters: map[*catalog.Signal]float64{signal: v}})
			}})
		}
	}
	all = append(all,
		scan{read(failed, failures, catalog.Increase, nil), nil, func(t *tally.Tally, _, v float64) { t.Errors.AtLeast, t.Errors.AtMost = v, v }},
		scan{read(attempts, requests, catalog.Increase, nil), nil, func(t *tally.Tally, _, v float64) { t.Errors.Attempts = v }})

	// Only a step without tokens can be a stall.
	if slices.ContainsFunc(m.Models, func(g *Group) bool {
		return slices.ContainsFunc(g.Fine, func(t tally.Tally) bool { return t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens] == 0 })
	}) {
		for _, signal := range []*catalog.Signal{catalog.RunningRequests, catalog.WaitingRequests} {
			all = append(all, scan{w.Series(signal, query.Over("min_over_time", window)), nil, func(t *tally.Tally, _, v float64) {
				t.AddGauge(signal, tally.Gauge{Integral: v * m.Fine.Step.Seconds(), Seconds: m.Fine.Step.Seconds()})
			}})
		}
	}
	return all
}

// watchedEdges returns the edges around the targets on a histogram, with +Inf,
// and whether its mean has a target. source is the histogram that is read for it.
func (r *run) watchedEdges(m *Measurement, inventory *query.Inventory, signal, source *catalog.Signal) (edges []float64, mean bool) {
	for _, o := range r.Watch {
		if o.Figure.Signal != signal || signal.Kind != catalog.Histogram || !o.Figure.IsService() {
			continue
		}
		edges, mean = append(edges, math.Inf(1)), mean || o.Figure.Stat == catalog.Mean
		for _, g := range m.Models {
			around := tally.Histogram{Edges: inventory.Edges(source, g.Model)}.Around(o.Target)
			if slices.Contains(around, o.Target) {
				around = []float64{o.Target}
			}
			edges = append(edges, around...)
		}
	}
	slices.Sort(edges)
	return slices.Compact(edges), mean
}
