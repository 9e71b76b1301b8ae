// Package measure turns a Prometheus history into tallies over time.
//
// It does not use increase(), which extrapolates, loses a series' first value
// and differs between servers. It first learns from one series of each target
// when the target was scraped and when it restarted. It then reads every counter
// at the edges of the tiles and on both sides of each such event, and subtracts.
package measure

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
)

// A Request says what to measure.
type Request struct {
	Span query.Span
	query.Scope
	// EngineLabel and GPULabel, if set, have equal values on a replica and its GPUs.
	EngineLabel, GPULabel model.LabelName
	// Watch lists the objectives that must be known in steps of five minutes or
	// less, however long the span is.
	Watch []slo.Objective
	// CloseUp asks for tiles of about a minute, and for those of each replica.
	CloseUp bool
}

const (
	// lookback is how old a sample may be and still stand for the present. It
	// is also the longest scrape interval that can be measured.
	lookback = 5 * time.Minute
	// batchSize bounds the instances in one query, and with it the memory that
	// the server and this program need at a time.
	batchSize     = 16
	batchesAtOnce = 4
	mostTiles     = 360
)

// A run is one call of Measure.
type run struct {
	Request
	client *query.Client
	// names holds the engine metrics that the server has.
	names nameSet
	// grid has the tiles of the report, and fine the windows of peak and low.
	grid, fine query.Grid
	// tokensOnly says that recording rules give the rest, and the fine grid.
	tokensOnly bool
	// inventory is read when it is first needed.
	inventory func() (*query.Inventory, error)
}

// Measure reads the history that req describes.
func Measure(ctx context.Context, client *query.Client, req Request) (*Measurement, error) {
	r := &run{Request: req, client: client.Fresh()}
	r.inventory = sync.OnceValues(func() (*query.Inventory, error) { return r.client.Inventory(ctx, r.Scope, r.watched()) })
	targets, err := r.discover(ctx)
	if err != nil {
		return nil, err
	}
	if err := inParallel(ctx, batches(targets), r.trace); err != nil {
		return nil, err
	}
	targets = slices.DeleteFunc(targets, func(t *target) bool { return !t.matters(req.Span) })
	if !slices.ContainsFunc(targets, (*target).isEngine) {
		return nil, emptyError{r.explainNoEngines(ctx)}
	}
	r.plan(targets)

	recorded, err := r.isRecorded(ctx, targets)
	if err != nil {
		return nil, err
	}
	if recorded {
		if m, err := r.measure(ctx, targets, true); !errors.Is(err, errRecordDiffers) {
			return m, err
		}
	}
	return r.measure(ctx, targets, false)
}

type emptyError struct{ error }

// IsEmpty reports whether Measure failed because the span holds no engine series.
func IsEmpty(err error) bool {
	_, empty := errors.AsType[emptyError](err)
	return empty
}

var errRecordDiffers = errors.New("the recording rules do not cover these replicas")

// measure reads the targets' series, or if recorded only their tokens and the
// rest from the recording rules.
func (r *run) measure(ctx context.Context, targets []*target, recorded bool) (*Measurement, error) {
	var (
		m          = &Measurement{Grid: r.grid, Fine: r.fine}
		gpus       []*GPU
		claims     []*gauge
		rec, peaks record
	)
	group, gctx := errgroup.WithContext(ctx)
	if recorded {
		all := r.names
		defer func() { r.names, r.tokensOnly = all, false }()
		r.names, r.tokensOnly = maps.Clone(all), true
		maps.DeleteFunc(r.names, func(_ string, m catalog.Metric) bool { return !isThroughput(m) })
		group.Go(func() (err error) {
			rec, err = r.readRecord(gctx, targets[0].interval)
			return err
		})
		group.Go(func() (err error) {
			peaks, err = r.readPeaks(gctx)
			return err
		})
	}
	fleet := newFleet(r, targets)
	group.Go(func() error { return inParallel(gctx, batches(targets), fleet.measure) })
	group.Go(func() (err error) {
		gpus, err = r.measureGPUs(gctx, recorded)
		return err
	})
	group.Go(func() (err error) {
		claims, err = r.readGauge(gctx, nil, r.GPUs, catalog.GPUEngine, foldMean)
		return err
	})
	group.Go(func() (err error) {
		m.Silent, err = r.findSilent(gctx, targets)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if fleet.finish(m); recorded {
		if !rec.agrees(m, targets) {
			return nil, errRecordDiffers
		}
		rec.fill(m)
		peaks.fillPeaks(m)
	}
	if err := r.dropFirstLoads(ctx, m); err != nil {
		return nil, err
	}
	probed, err := r.dropProbes(ctx, m)
	if err != nil {
		return nil, err
	}
	m.preferTaps()
	if err := r.watch(ctx, m); err != nil {
		return nil, err
	}
	probed.dropFine(m.Fine)
	r.assignGPUs(m, gpus, claims)
	m.Warnings, m.Partial = r.client.Warnings()
	return m, nil
}

var steps = []time.Duration{
	15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute,
	15 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

// stepFor returns a round step that cuts span into at most mostTiles.
func stepFor(span query.Span, atLeast time.Duration) time.Duration {
	i, _ := slices.BinarySearch(steps, max(span.Duration()/mostTiles, atLeast))
	if i == len(steps) {
		return 24 * time.Hour
	}
	return steps[i]
}

// plan chooses tiles that hold at least two scrapes of every target, and tells
// each target whether monitoring ran before it appeared.
func (r *run) plan(targets []*target) {
	var slowest time.Duration
	earliest := r.Span.To
	for _, t := range targets {
		slowest, earliest = max(slowest, t.interval), min(earliest, t.scraped[0].From)
	}
	for _, t := range targets {
		t.newcomer = t.scraped[0].From.Sub(earliest) > 2*slowest
	}
	step := stepFor(r.Span, 2*slowest.Round(time.Second))
	if r.CloseUp {
		step = max(step, time.Minute)
	}
	r.grid = query.NewGrid(r.Span, step)
	const peakWindow = 5 * time.Minute
	r.fine = r.grid
	if !r.CloseUp && r.Span.Duration() >= 6*peakWindow && step != peakWindow {
		r.fine = query.NewGrid(r.Span, max(peakWindow, stepFor(query.Span{}, 2*slowest.Round(time.Second))))
	}
}

// inParallel calls do for each item, a few at a time, until one fails.
func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(batchesAtOnce)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// chunks cuts instances into enough batches to keep a server busy. Neighbours go
// to different batches, which evens out their sizes.
func chunks(instances []string) [][]string {
	n := min(max((len(instances)+batchSize-1)/batchSize, batchesAtOnce), len(instances))
	all := make([][]string, n)
	for i, instance := range instances {
		all[i%n] = append(all[i%n], instance)
	}
	return all
}
