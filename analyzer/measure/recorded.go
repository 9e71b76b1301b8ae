package measure

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

const (
	// shortestRecorded is the shortest range that is read from recording rules.
	// Their windows move its ends by up to five minutes.
	shortestRecorded = 7 * 24 * time.Hour
	// recordedTolerance is how far their tokens may be from the engines' own.
	recordedTolerance = 0.0005
)

// A record holds what our recording rules kept of each model in each tile.
type record map[string][]tally.Tally

// isRecorded reports whether recording rules may stand in for the targets'
// series. They are sums over replicas, so those must be alike, and they must
// have run all the time.
func (r *run) isRecorded(ctx context.Context, targets []*target) (bool, error) {
	if r.Span.Duration() < shortestRecorded || r.fine.Step != query.HistoryInterval {
		return false, nil
	}
	first, scraped := map[string]*target{}, query.Spans{}
	for _, t := range targets {
		for name := range t.models() {
			if first[name] == nil && t.isEngine() {
				first[name] = t
			}
			if t.isEngine() && !slices.Equal(t.signals, first[name].signals) || (t.interval-targets[0].interval).Abs() > t.interval/100 {
				return false, nil
			}
		}
		scraped = scraped.Plus(t.scraped.Inside(r.Span))
	}
	runs, err := r.client.Instant(ctx, query.Call("count_over_time",
		r.Engines.Named(catalog.OutputTokens.Recorded(catalog.Increase)).Over(r.Span.Duration())), r.Span.To)
	var evaluations float64
	for _, s := range runs {
		evaluations += s.Points[0].V
	}
	return evaluations*query.HistoryInterval.Seconds() >= 0.99*scraped.Duration().Seconds(), err
}

// readRecord reads the tiles of every recorded signal. interval is the time
// between scrapes, for which each sample of a gauge stands.
func (r *run) readRecord(ctx context.Context, interval time.Duration) (record, error) {
	inventory, err := r.inventory()
	if err != nil {
		return nil, err
	}
	var (
		mu  sync.Mutex
		rec = record{}
	)
	signals := slices.DeleteFunc(slices.Clone(catalog.EngineSignals), func(s *catalog.Signal) bool { return !inventory.Has(s) })
	return rec, inParallel(ctx, signals, func(ctx context.Context, signal *catalog.Signal) error {
		parts := map[catalog.Fold][]query.Series{}
		for _, fold := range signal.Folds() {
			found, err := r.readFold(ctx, signal, fold)
			if err != nil {
				return err
			}
			parts[fold] = found
		}
		mu.Lock()
		defer mu.Unlock()
		rec.add(signal, parts, r.grid, inventory, interval)
		return nil
	})
}

func (r *run) readFold(ctx context.Context, signal *catalog.Signal, fold catalog.Fold) ([]query.Series, error) {
	var operator parser.ItemType = parser.SUM
	function := "sum_over_time"
	if fold == catalog.SampleMax {
		operator, function = parser.MAX, "max_over_time"
	}
	return r.client.Tiles(ctx, r.grid, func(w time.Duration) parser.Expr {
		// Prometheus 2 would count a sample on an edge in both tiles.
		over := query.Call(function, r.Engines.Named(signal.Recorded(fold)).Over(w-time.Millisecond))
		return &parser.AggregateExpr{Op: operator, Expr: over, Grouping: []string{string(catalog.ModelLabel), model.BucketLabel}}
	})
}

func (rec record) add(signal *catalog.Signal, parts map[catalog.Fold][]query.Series, grid query.Grid, inventory *query.Inventory, interval time.Duration) {
	type cell struct {
		model string
		tile  int
	}
	type reading struct {
		folds   map[catalog.Fold]float64
		buckets map[float64]float64
	}
	cells := map[cell]reading{}
	for fold, found := range parts {
		for _, s := range found {
			edge, err := strconv.ParseFloat(string(s.Labels[model.BucketLabel]), 64)
			for _, p := range s.Points {
				at := cell{catalog.ModelOf(s.Labels), grid.Index(p.T)}
				if _, seen := cells[at]; !seen {
					cells[at] = reading{map[catalog.Fold]float64{}, map[float64]float64{}}
				}
				if err == nil {
					cells[at].buckets[edge] += p.V
				} else {
					cells[at].folds[fold] = p.V
				}
			}
		}
	}
	edges := map[string][]float64{}
	for at, c := range cells {
		if rec[at.model] == nil {
			rec[at.model] = make([]tally.Tally, grid.Len())
		}
		switch t := &rec[at.model][at.tile]; signal.Kind {
		case catalog.Counter:
			t.Add(tally.Tally{Counters: map[*catalog.Signal]float64{signal: c.folds[catalog.Increase]}})
		case catalog.Histogram:
			if edges[at.model] == nil {
				edges[at.model] = inventory.Edges(signal, at.model)
			}
			// Each bucket was extrapolated on its own, so they can be a little out of order.
			h, below := tally.Histogram{Edges: edges[at.model], Count: c.buckets[math.Inf(1)]}, 0.0
			for _, edge := range h.Edges {
				below = min(max(below, c.buckets[edge]), h.Count)
				h.Cumulative = append(h.Cumulative, below)
			}
			if sum, ok := c.folds[catalog.SumIncrease]; ok {
				h.Sum, h.Summed = sum, h.Count
			}
			t.Add(tally.Tally{Histograms: map[*catalog.Signal]tally.Histogram{signal: h}})
		default:
			t.AddGauge(signal, tally.Gauge{
				Integral: c.folds[catalog.SampleSum] * interval.Seconds(), Seconds: c.folds[catalog.SampleCount] * interval.Seconds(), Max: c.folds[catalog.SampleMax],
			})
		}
	}
}

// readPeaks reads the tokens of each recorded window into the fine tile in which
// it ends. The first and the last tile, which are of odd length, stay empty.
func (r *run) readPeaks(ctx context.Context) (record, error) {
	rec := record{}
	for _, signal := range []*catalog.Signal{catalog.OutputTokens, catalog.PromptTokens} {
		found, err := r.client.InnerEdges(ctx, r.fine,
			query.Call("last_over_time", r.Engines.Named(signal.Recorded(catalog.Increase)).Over(query.HistoryInterval-time.Millisecond)))
		if err != nil {
			return nil, err
		}
		for _, s := range found {
			name := catalog.ModelOf(s.Labels)
			if rec[name] == nil {
				rec[name] = make([]tally.Tally, r.fine.Len())
			}
			for _, p := range s.Points {
				if i := r.fine.Index(p.T); i > 0 {
					rec[name][i].Add(tally.Tally{Counters: map[*catalog.Signal]float64{signal: p.V}})
				}
			}
		}
	}
	return rec, nil
}

// fillPeaks puts the record in place of the measurement's fine tiles. A window
// reaches back into the tiles before its own, so those must be known too.
func (rec record) fillPeaks(m *Measurement) {
	m.Total.Fine = make([]tally.Tally, m.Fine.Len())
	for _, g := range m.Models {
		g.Fine = make([]tally.Tally, m.Fine.Len())
		for i, t := range rec[g.Model] {
			reach := query.Span{From: m.Fine.Edges[max(i-2, 0)], To: m.Fine.Edges[i+1]}
			if g.Known(reach) == reach.Duration() {
				g.Fine[i] = t
			}
			if m.Total.Known(reach) == reach.Duration() {
				m.Total.Fine[i].Add(t)
			}
		}
	}
}

// agrees reports whether the record is that of the measured replicas and no
// others: it has their tokens, and every signal of theirs from first to last.
func (rec record) agrees(m *Measurement, targets []*target) bool {
	for _, g := range m.Models {
		var own, recorded float64
		for i, t := range rec[g.Model] {
			own, recorded = own+g.Tiles[i].Counters[catalog.OutputTokens], recorded+t.Counters[catalog.OutputTokens]
		}
		if rec[g.Model] == nil || math.Abs(recorded-own) > recordedTolerance*own {
			return false
		}
	}
	for _, t := range targets {
		for name, scraped := range t.models() {
			tiles := rec[name]
			if tiles == nil {
				return false
			}
			for _, span := range scraped.Inside(m.Grid.Span()) {
				inner := span.Widen(-m.Grid.Step)
				for _, at := range []model.Time{inner.From, inner.To} {
					if inner.Duration() > 0 && slices.ContainsFunc(t.signals, func(s *catalog.Signal) bool { return !tiles[m.Grid.Index(at)].Has(s) }) {
						return false
					}
				}
			}
		}
	}
	return true
}

// fill adds the record to a measurement that holds only tokens, which are exact
// and stay.
func (rec record) fill(m *Measurement) {
	m.Recorded = true
	for _, g := range append([]*Group{m.Total}, m.Models...) {
		for i := range g.Tiles {
			g.Tiles[i].Cache = tally.Cache{} // It says that no hits were counted.
		}
	}
	for _, g := range m.Models {
		// A counter that is born at its first event was zero before it.
		zeros := tally.Tally{Counters: map[*catalog.Signal]float64{}}
		for _, t := range rec[g.Model] {
			for s := range t.Counters {
				if s.Sources[0][0].Lazy {
					zeros.Counters[s] = 0
				}
			}
		}
		for i, t := range rec[g.Model] {
			if t.Has(catalog.OutputTokens) {
				t.Add(zeros)
			}
			t.Derive()
			delete(t.Counters, catalog.OutputTokens)
			delete(t.Counters, catalog.PromptTokens)
			g.Tiles[i].Add(t)
			m.Total.Tiles[i].Add(t)
		}
	}
}

// recordedGPUs returns the exporters and metrics under which the rules recorded
// all of the GPUs, or nil if they did not.
func (r *run) recordedGPUs(ctx context.Context, gpus map[gpuKey]*GPU) (map[string]map[string]bool, []catalog.Metric, error) {
	var (
		names   []string
		metrics []catalog.Metric
	)
	for _, s := range catalog.GPUSignals {
		// The rules write base units, as the first source does.
		m := catalog.Metric{Name: s.Recorded(catalog.SampleMean), Signal: s, Term: s.Sources[0][0]}
		names, metrics = append(names, m.Name), append(metrics, m)
	}
	found, err := r.client.LabelSets(ctx, r.GPUs.Named(names...), r.Span)
	missing := maps.Clone(gpus)
	for _, series := range found {
		delete(missing, r.gpuKey(series))
	}
	if err != nil || len(missing) > 0 {
		return nil, nil, err
	}
	return namesByInstance(found), metrics, nil
}
