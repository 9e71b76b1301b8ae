package measure

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

const (
	// shortestRecorded is the shortest range that is read from recording rules.
	// Their windows move its ends by up to five minutes.
	shortestRecorded = 7 * 24 * time.Hour
	// recordedTolerance is how far their tokens may be from the engines' own.
	recordedTolerance = 0.0005
)

var errRecordDiffers = errors.New("the recording rules do not cover these replicas")

// A record holds what our recording rules kept of each deployment.
type record struct {
	*run
	// steps has every signal, and fineSteps the tokens.
	steps, fineSteps map[deployment.Key][]tally.Tally
}

// isRecorded reports whether recording rules may stand in for the targets' series. They are
// sums over replicas, so those must be alike and of one pool, and they must have run all the time.
func (r *run) isRecorded(ctx context.Context, targets []*target) (bool, error) {
	if r.Span.Duration() < shortestRecorded || r.fine.Step != query.HistoryInterval || len(targets) == 0 {
		return false, nil
	}
	first, scraped := map[deployment.Key]*target{}, timespan.Spans{}
	for _, t := range targets {
		for name := range t.models() {
			key := r.deploymentOf(t, name).Key()
			if t.isEngine() {
				first[key] = cmp.Or(first[key], t)
			}
			hasOtherSignals := t.isEngine() && !slices.Equal(t.signals, first[key].signals)
			if hasOtherSignals || (t.interval-r.interval).Abs() > t.interval/100 {
				return false, nil
			}
		}
		scraped = scraped.Plus(t.scraped.Inside(r.Span))
	}
	runs, err := r.client.Instant(ctx, over("count_over_time", r.Engines.Named(catalog.OutputTokens.Recorded(catalog.Increase)), r.Span.Duration()), r.Span.To)
	var evaluations float64
	for _, s := range runs {
		evaluations += s.Points[0].V
	}
	if err != nil || evaluations*query.HistoryInterval.Seconds() < 0.99*scraped.Duration().Seconds() {
		return false, err
	}
	w, err := r.writer()
	return err == nil && !w.Roles.Exist(), err
}

// readRecord reads the steps of every recorded signal.
func (r *run) readRecord(ctx context.Context) (*record, error) {
	w, err := r.writer()
	if err != nil {
		return nil, err
	}
	rec := &record{r, map[deployment.Key][]tally.Tally{}, map[deployment.Key][]tally.Tally{}}
	var mu sync.Mutex
	signals := slices.DeleteFunc(slices.Clone(catalog.EngineSignals), func(s *catalog.Signal) bool { return !w.Has(s) })
	return rec, inParallel(ctx, signals, func(ctx context.Context, signal *catalog.Signal) error {
		parts := map[catalog.Fold][]promapi.Series{}
		for _, fold := range signal.Folds() {
			found, err := r.readFold(ctx, signal, fold)
			if err != nil {
				return err
			}
			parts[fold] = found
		}
		var windows []promapi.Series
		if signal == catalog.OutputTokens || signal == catalog.PromptTokens {
			last := over("last_over_time", r.Engines.Named(signal.Recorded(catalog.Increase)), query.HistoryInterval-time.Millisecond)
			var err error
			if windows, err = r.client.InnerEdges(ctx, r.fine, last); err != nil {
				return err
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if signal.IsGauge() {
			rec.addGauge(signal, parts)
		} else {
			addGrowth(w, signal, parts, r.grid, rec.in(rec.steps, r.grid))
			addGrowth(w, signal, map[catalog.Fold][]promapi.Series{catalog.Increase: windows}, r.fine, rec.in(rec.fineSteps, r.fine))
		}
		return nil
	})
}

// in returns a function that finds or makes the steps of a series' deployment.
func (rec *record) in(all map[deployment.Key][]tally.Tally, grid timespan.Grid) func(model.LabelSet) []tally.Tally {
	return func(series model.LabelSet) []tally.Tally {
		key := rec.Of(series).Key()
		if all[key] == nil {
			all[key] = make([]tally.Tally, grid.Len())
		}
		return all[key]
	}
}

func (r *run) readFold(ctx context.Context, signal *catalog.Signal, fold catalog.Fold) ([]promapi.Series, error) {
	operator := "sum"
	if fold == catalog.SampleMax {
		operator = "max"
	}
	return r.client.Steps(ctx, r.grid, func(step time.Duration) string {
		// Prometheus 2 would count a sample on an edge in both steps.
		each := over(operator+"_over_time", r.Engines.Named(signal.Recorded(fold)), step-time.Millisecond)
		return promql.Aggregate(operator, r.ByDeployment().With(model.BucketLabel), each)
	})
}

// addGauge lets each sample stand for the time between two scrapes.
func (rec *record) addGauge(signal *catalog.Signal, parts map[catalog.Fold][]promapi.Series) {
	for fold, found := range parts {
		for _, s := range found {
			steps := rec.in(rec.steps, rec.grid)(s.Labels)
			for _, p := range s.Points {
				var g tally.Gauge
				switch fold {
				case catalog.SampleSum:
					g = tally.Gauge{Integral: p.V * rec.interval.Seconds()}
				case catalog.SampleCount:
					g = tally.Gauge{Seconds: p.V * rec.interval.Seconds()}
				default:
					g = tally.Gauge{Max: p.V}
				}
				steps[rec.grid.Index(p.T)].AddGauge(signal, g)
			}
		}
	}
}

// fill adds the record to pools that hold only tokens, which are exact and stay. It fails unless the
// record is that of the measured replicas and no others.
func (rec *record) fill(m *Measurement, targets []*target) error {
	if !rec.hasTokensOf(m) || !rec.hasSignalsOf(targets) {
		return errRecordDiffers
	}
	for _, d := range m.Deployments {
		pool, steps := d.Pools[0], rec.steps[d.Key()]
		// A counter that is born at its first event was zero before it.
		var zeros tally.Tally
		for s := range tally.Sum(steps).Counters {
			if s.Sources[0][0].Lazy {
				zeros.Count(s, 0)
			}
		}
		for i, t := range steps {
			if t.Has(catalog.OutputTokens) {
				t.Add(zeros)
			}
			figure.Derive(&t)
			delete(t.Counters, catalog.OutputTokens)
			delete(t.Counters, catalog.PromptTokens)
			pool.Steps[i].Add(t)
		}
		// A window reaches back into the fine steps before its own, so those must be known too.
		for i, t := range rec.fineSteps[d.Key()] {
			if reach := (timespan.Span{From: m.Fine.Edges[max(i-2, 0)], To: m.Fine.Edges[i+1]}); i > 0 && d.Known(reach) == reach.Duration() {
				pool.Fine[i] = t
			}
		}
	}
	return nil
}

func (rec *record) hasTokensOf(m *Measurement) bool {
	return !slices.ContainsFunc(m.Deployments, func(d *Group) bool {
		own, recorded := tally.Sum(d.Pools[0].Steps).Counters[catalog.OutputTokens], tally.Sum(rec.steps[d.Key()]).Counters[catalog.OutputTokens]
		return len(d.Pools) > 1 || math.Abs(recorded-own) > recordedTolerance*own
	})
}

// hasSignalsOf reports whether the record has every signal of the targets from first to last.
func (rec *record) hasSignalsOf(targets []*target) bool {
	for _, t := range targets {
		for name, scraped := range t.models() {
			steps := rec.steps[rec.deploymentOf(t, name).Key()]
			if steps == nil {
				return false
			}
			for _, span := range scraped.Inside(rec.Span) {
				inner := span.Widen(-rec.grid.Step)
				first, last := &steps[rec.grid.Index(inner.From)], &steps[rec.grid.Index(inner.To)]
				isMissing := func(s *catalog.Signal) bool {
					return !slices.Contains(catalog.Refinements, s) && (!first.Has(s) || !last.Has(s))
				}
				if inner.Duration() > 0 && slices.ContainsFunc(t.signals, isMissing) {
					return false
				}
			}
		}
	}
	return true
}
