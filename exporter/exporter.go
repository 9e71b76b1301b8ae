// Package exporter serves GPU readings beside what it derives from the metrics
// of the engines on those GPUs. It polls in the background, and a scrape only
// writes out the last results.
package exporter

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/exporter/gpus"
	"gpubooster/exporter/metric"
	"gpubooster/internal/gpu"
)

// Options configures an Exporter.
type Options struct {
	// GPUs says how to read GPUs. With no Open, none are read.
	GPUs gpus.Options
	// Engines must have distinct names.
	Engines []Engine
	// Window is the time over which ratios and rates are taken.
	Window time.Duration
	// Timeout bounds one reading of a page or a GPU.
	Timeout time.Duration
	Logger  *slog.Logger
	// QuietPages leaves it to someone else to log which pages answer.
	QuietPages bool
	// Tap, unless nil, leads to the only one of Engines.
	Tap *Tapped
}

// An Exporter is a prometheus.Gatherer of the results of its last polls.
type Exporter struct {
	monitor    *gpus.Monitor
	watchers   []*watcher
	collectors []*collector
	page       sorted
	tap        *Tapped
}

// A collector is something that is polled on its own, so that no failure or
// delay of one touches another.
type collector struct {
	name    string
	poll    func(context.Context, time.Time) error
	outcome atomic.Pointer[[]prometheus.Metric]
}

func (c *collector) run(ctx context.Context, now time.Time) {
	start := time.Now()
	err := c.poll(ctx, now)
	c.outcome.Store(&[]prometheus.Metric{
		collectorSuccess.Of(metric.Bool(err == nil), c.name), collectorDuration.Of(time.Since(start).Seconds(), c.name),
	})
}

// New returns an exporter that has read nothing yet.
func New(opts Options) *Exporter {
	e := &Exporter{tap: opts.Tap}
	if opts.GPUs.Open != nil {
		opts.GPUs.Timeout, opts.GPUs.Logger = opts.Timeout, opts.Logger
		e.monitor = gpus.New(opts.GPUs)
		e.collectors = append(e.collectors, &collector{name: "gpu", poll: e.monitor.Poll})
	}
	for _, engine := range opts.Engines {
		w := newWatcher(engine, opts)
		e.watchers = append(e.watchers, w)
		e.collectors = append(e.collectors, &collector{name: w.Name, poll: func(ctx context.Context, now time.Time) error {
			ctx, cancel := context.WithTimeout(ctx, opts.Timeout)
			defer cancel()
			// Until a poll has found some GPUs, the monitor's own log says why.
			settled := e.monitor != nil && e.collectors[0].outcome.Load() != nil && len(e.monitor.States()) > 0
			own, unclear := e.gpusOf(w)
			if unclear != nil && settled && !w.warned {
				w.warned = true
				opts.Logger.Warn("Leaving out energy and tokens per GPU", "engine", w.Name, "err", unclear)
			}
			return w.poll(ctx, now, own, unclear != nil)
		}})
	}
	return e
}

// gpusOf returns an engine's GPUs. If another engine uses one of them, or one
// was not found, no share of their work can be called the engine's own.
func (e *Exporter) gpusOf(w *watcher) (own []gpus.State, unclear error) {
	if w.GPUs == nil || e.monitor == nil {
		return nil, nil
	}
	var found []gpu.Identity
	for _, s := range e.monitor.States() {
		if w.GPUs.Has(s.Identity) {
			own, found = append(own, s), append(found, s.Identity)
		}
	}
	if entries := w.GPUs.Unmatched(found); entries != nil {
		return own, fmt.Errorf("--engine-gpus names %s, which is not among the GPUs read; check nvidia-smi -L and --gpus", strings.Join(entries, ", "))
	}
	for _, other := range e.watchers {
		if other != w && other.GPUs != nil && slices.ContainsFunc(found, other.GPUs.Has) {
			return own, fmt.Errorf("it shares a GPU with %s", other.Name)
		}
	}
	return own, nil
}

// Poll reads the GPUs and then each engine once, as of now.
func (e *Exporter) Poll(ctx context.Context, now time.Time) {
	for _, c := range e.collectors {
		c.run(ctx, now)
	}
}

// Run polls at once and then at every interval until ctx ends, and then lets
// go of the driver.
func (e *Exporter) Run(ctx context.Context, interval time.Duration) {
	var running sync.WaitGroup
	for _, c := range e.collectors {
		running.Go(func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for ctx.Err() == nil {
				c.run(ctx, time.Now())
				_, _ = e.Gather() // For the next scrape, which reports any error.
				select {
				case <-ctx.Done():
				case <-ticker.C:
				}
			}
		})
	}
	running.Wait()
	if e.monitor != nil {
		e.monitor.Close()
	}
}

// Ready reports whether every collector has finished a poll, well or not.
func (e *Exporter) Ready() bool {
	return !slices.ContainsFunc(e.collectors, func(c *collector) bool { return c.outcome.Load() == nil })
}

func (e *Exporter) collect(ch chan<- prometheus.Metric) {
	send := func(snapshot *[]prometheus.Metric) {
		if snapshot != nil {
			for _, m := range *snapshot {
				ch <- m
			}
		}
	}
	if e.monitor != nil {
		e.monitor.Collect(ch)
	}
	for _, w := range e.watchers {
		send(w.snapshot.Load())
	}
	for _, c := range e.collectors {
		send(c.outcome.Load())
	}
}
