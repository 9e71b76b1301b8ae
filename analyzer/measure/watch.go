package measure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// watch adds to the pools' fine steps just enough to tell when the watched objectives broke in
// a long range. It only points to where a close-up is due, so increase() will do.
func (r *run) watch(ctx context.Context, m *Measurement) error {
	inputs := r.watchedInputs(m)
	if m.Grid.Step <= m.Fine.Step || len(inputs) == 0 {
		return nil
	}
	w, err := r.writer()
	if err != nil {
		return err
	}
	var mu sync.Mutex
	err = inParallel(ctx, slices.Collect(maps.Keys(inputs)), func(ctx context.Context, signal *catalog.Signal) error {
		growth := map[catalog.Fold][]promapi.Series{}
		for fold, expr := range r.watchQueries(w, signal, inputs[signal], m.Recorded) {
			found, err := r.client.InnerEdges(ctx, m.Fine, expr)
			if err != nil {
				return err
			}
			growth[fold] = found
		}
		mu.Lock()
		defer mu.Unlock()
		addGrowth(w, signal, growth, m.Fine, func(series model.LabelSet) []tally.Tally {
			if pool := m.poolOf(r.Of(series), series[deployment.PoolLabel] != ""); pool != nil {
				return pool.Fine
			}
			return nil
		})
		return nil
	})
	for _, d := range m.Deployments {
		for _, pool := range d.Pools {
			for i := range pool.Fine {
				figure.Derive(&pool.Fine[i])
			}
		}
	}
	return err
}

// poolOf returns a deployment's prefill pool or the one that answers, or nil if there is no such deployment.
func (m *Measurement) poolOf(id deployment.ID, isPrefill bool) *Group {
	i := slices.IndexFunc(m.Deployments, func(d *Group) bool { return d.Is(id) })
	switch {
	case i < 0:
		return nil
	case isPrefill:
		return m.Deployments[i].Pools[0]
	default:
		return m.Deployments[i].Pools[len(m.Deployments[i].Pools)-1]
	}
}

// watchedInputs returns the signals behind the watched objectives, with the objectives on each.
func (r *run) watchedInputs(m *Measurement) map[*catalog.Signal][]slo.Objective {
	inputs := map[*catalog.Signal][]slo.Objective{}
	for _, d := range m.Deployments {
		// HTTP counts are the denominator where they exist, and the engine has a counter for each reason to finish.
		hasHTTP := slices.ContainsFunc(d.Steps, func(t tally.Tally) bool { return t.Has(catalog.HTTPRequests) })
		for _, o := range r.Watch {
			for _, signal := range d.Tap.Inputs(o.Figure) {
				if len(d.Scraped) > 0 && (signal != catalog.Requests || !hasHTTP) {
					inputs[signal] = append(inputs[signal], o)
				}
			}
		}
	}
	return inputs
}

// watchQueries writes a signal's growth in each fine step, by pool.
func (r *run) watchQueries(w query.Writer, signal *catalog.Signal, objectives []slo.Objective, recorded bool) map[catalog.Fold]string {
	window := promql.Duration(r.fine.Step)
	increase, queries := promql.Over("increase", window), map[catalog.Fold]string{}
	add := func(fold catalog.Fold, only promql.Selector, raw string) {
		series := w.Roles.Mark(raw)
		if recorded {
			series = over("last_over_time", r.Engines.And(only).Named(signal.Recorded(fold)), r.fine.Step)
		}
		if raw != "" {
			queries[fold] = promql.Sum(w.ByPool().With(model.BucketLabel), series)
		}
	}
	if signal.Kind == catalog.Counter {
		add(catalog.Increase, nil, w.Series(signal, increase))
		return queries
	}
	edges := []float64{math.Inf(1)}
	for _, o := range objectives {
		below, above := w.EdgesAround(signal, o.Target)
		if edges = slices.Concat(edges, below, above); w.Roles.Exist() {
			halves, _ := w.EdgesAround(signal, o.Target/2)
			edges = append(edges, halves...)
		}
		if o.Figure.Stat == figure.StatMean {
			add(catalog.SumIncrease, nil, w.Sum(signal, increase))
		}
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)
	buckets := w.Buckets(signal, increase, edges...)
	if w.IsNative(signal) {
		var each []string
		for _, edge := range edges {
			each = append(each, promql.SetLabel(w.Through(signal, increase, "max", edge), model.BucketLabel, fmt.Sprint(edge)))
		}
		buckets = promql.Or(each...)
	}
	add(catalog.BucketIncrease, query.AtEdges(edges...), buckets)
	return queries
}

// addGrowth adds the sums that a server made of a counter or a histogram to the steps that into
// returns for each series.
func addGrowth(w query.Writer, signal *catalog.Signal, growth map[catalog.Fold][]promapi.Series, grid timespan.Grid, into func(model.LabelSet) []tally.Tally) {
	histograms := map[*tally.Tally]*tally.Histogram{}
	for fold, found := range growth {
		for _, s := range found {
			steps := into(s.Labels)
			edge, _ := strconv.ParseFloat(string(s.Labels[model.BucketLabel]), 64)
			// An edge that only some replicas have misses the others' samples.
			shared := w.SharedEdges(signal, w.Of(s.Labels).Key())
			isPartial := fold == catalog.BucketIncrease && !math.IsInf(edge, 1) && shared != nil && !slices.Contains(shared, edge)
			if steps == nil || isPartial {
				continue
			}
			for _, p := range s.Points {
				t := &steps[grid.Index(p.T)]
				if fold == catalog.Increase {
					t.Count(signal, p.V)
					continue
				}
				histograms[t] = cmp.Or(histograms[t], &tally.Histogram{})
				addToHistogram(histograms[t], fold, edge, p.V)
			}
		}
	}
	for t, h := range histograms {
		// Each bucket was extrapolated on its own, so they can be a little out of order.
		var below float64
		for i, n := range h.Cumulative {
			below = min(max(below, n), h.Count)
			h.Cumulative[i] = below
		}
		if len(growth[catalog.SumIncrease]) > 0 {
			h.Summed = h.Count
		}
		t.SetHistogram(signal, *h)
	}
}

func addToHistogram(h *tally.Histogram, fold catalog.Fold, edge, n float64) {
	switch i, isKnown := slices.BinarySearch(h.Edges, edge); {
	case fold == catalog.SumIncrease:
		h.Sum += n
	case math.IsInf(edge, 1):
		h.Count += n
	case isKnown:
		h.Cumulative[i] += n
	default:
		h.Edges, h.Cumulative = slices.Insert(h.Edges, i, edge), slices.Insert(h.Cumulative, i, n)
	}
}
