// Package measure turns a Prometheus history into tallies over time.
//
// Measure has the whole path. It finds the targets, and learns from one reference counter
// of each when it was scraped and when it restarted. It then reads every counter at the
// edges of the steps and on both sides of each such event, and subtracts: increase() would
// extrapolate, lose a series' first value and differ between servers. Replicas are added up
// into pools, pools into deployments, and those into the total.
package measure

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/inventory"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A Request says what to measure.
type Request struct {
	Span timespan.Span
	query.Scope
	// ScalingToZero lists the deployments that are meant to have no pods at times.
	ScalingToZero []deployment.Choice
	// Watch lists the objectives that must be known in steps of five minutes or
	// less, however long the span is.
	Watch []slo.Objective
	// Only, unless nil, chooses deployments by their model and identity labels.
	Only promql.Selector
	// Memory, unless nil, keeps the finished steps of a long span for the next request.
	Memory *promapi.Memory
	// CloseUp asks for steps of about a minute.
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
)

// A run is one call of Measure.
type run struct {
	Request
	client *promapi.Client
	// names holds the engine metrics that the server has.
	names nameSet
	// grid has the steps of the report, and fine those of peak and low rates.
	grid, fine timespan.Grid
	// interval is the longest time between two scrapes of a target.
	interval time.Duration
	// writer is fitted to the server when it is first needed.
	writer func() (query.Writer, error)
	notes  []string
}

// Measure reads the history that req describes.
func Measure(ctx context.Context, client *promapi.Client, req Request) (*Measurement, error) {
	r := &run{Request: req, client: client.Fresh()}
	r.writer = sync.OnceValues(func() (query.Writer, error) {
		inv, err := inventory.Read(ctx, r.client, r.Scope, r.watched())
		return query.Writer{Inventory: inv, Scope: r.Scope}, err
	})
	targets, err := r.discover(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.remember(ctx, targets); err != nil {
		return nil, err
	}
	if err := inParallel(ctx, batches(targets), r.trace); err != nil {
		return nil, err
	}
	if targets, err = r.dropBalancers(targets); err != nil {
		return nil, err
	}
	targets = slices.DeleteFunc(targets, func(t *target) bool { return !t.matters(req.Span) })
	r.plan(targets)

	recorded, err := r.isRecorded(ctx, targets)
	if err != nil {
		return nil, err
	}
	m, err := r.measure(ctx, targets, recorded)
	if errors.Is(err, errRecordDiffers) {
		m, err = r.measure(ctx, targets, false)
	}
	return m, err
}

type emptyError struct{ error }

// IsEmpty reports whether Measure failed because the span holds no engine series.
func IsEmpty(err error) bool {
	_, empty := errors.AsType[emptyError](err)
	return empty
}

// measure reads the targets' series or, if recorded, only their tokens and the rest from the recording rules.
func (r *run) measure(ctx context.Context, targets []*target, recorded bool) (*Measurement, error) {
	var (
		fleet  = newFleet(r, targets, recorded)
		gpus   *gpuPool
		absent *absentees
		rec    *record
		probes probeTokens
	)
	reads, readCtx := errgroup.WithContext(ctx)
	reads.Go(func() error { return fleet.read(readCtx, targets) })
	reads.Go(func() (err error) { gpus, err = r.readGPUs(readCtx, targets, recorded); return err })
	reads.Go(func() (err error) { absent, err = r.findAbsentees(readCtx, targets); return err })
	reads.Go(func() (err error) { probes, err = r.readProbes(readCtx); return err })
	if recorded {
		reads.Go(func() (err error) { rec, err = r.readRecord(readCtx); return err })
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}

	m := &Measurement{Grid: r.grid, Fine: r.fine, Recorded: recorded, Simulated: fleet.simulated, Duplicates: fleet.duplicates}
	m.Silent = fleet.addAbsentees(absent)
	if m.Deployments = fleet.deployments(); len(m.Deployments) == 0 {
		return nil, emptyError{r.explainNoEngines(ctx)}
	}
	for _, d := range m.Deployments {
		if err := r.findOutages(ctx, d, absent); err != nil {
			return nil, err
		}
	}
	if recorded {
		if err := rec.fill(m, targets); err != nil {
			return nil, err
		}
	}
	for _, d := range m.Deployments {
		d.Steps = d.joinPools(func(pool *Group) []tally.Tally { return pool.Steps })
		d.Tap = figure.ChooseSources(d.Steps, r.Span.Duration())
		d.Tap.Apply(d.Steps)
	}
	if err := r.watch(ctx, m); err != nil {
		return nil, err
	}
	for _, d := range m.Deployments {
		d.Fine = d.joinPools(func(pool *Group) []tally.Tally { return pool.Fine })
		d.Tap.Apply(d.Fine)
		probes.drop(m, d)
	}
	m.Complete(fleet.unowned)
	gpus.assign(m)
	if err := r.keepChosen(m); err != nil {
		return nil, err
	}
	m.Notes = slices.Concat(r.notes, fleet.notes())
	m.Warnings, m.Partial = r.client.Warnings()
	return m, nil
}

// over applies a function of a range to a selector.
func over(function string, s promql.Selector, window time.Duration) string {
	return function + "(" + s.Over(window) + ")"
}

// inParallel calls do for each item, a few at a time and in order, until one fails.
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
