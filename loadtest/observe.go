package loadtest

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/loadtest/result"
)

const pageTimeout = 5 * time.Second

// A Diagnoser returns what a recording of the engines shows, worst first. It never returns nil.
type Diagnoser func(*enginepage.Recording) []result.Finding

// observe starts to follow the server's own metrics. The function that it
// returns adds to run, which must have its figures by then, what they showed.
func (t *Tester) observe(ctx context.Context, run *result.Run) (stop func()) {
	ctx = context.WithoutCancel(ctx) // An interrupted run is reported too.
	before := readEngines(ctx, t.opts.Metrics)
	run.Settings = t.engineSettings(ctx, before)
	sampling, stopSampling := context.WithCancel(ctx)
	var (
		gpus      gpuLog
		recording *enginepage.Recording
		samplers  sync.WaitGroup
	)
	if len(t.opts.Exporters) > 0 {
		samplers.Go(func() { gpus = sampleGPUs(sampling, t.opts.Exporters, t.model.ID, t.opts.Logger) })
	}
	if before != nil && t.opts.Diagnose != nil {
		recording = enginepage.NewRecording(t.model.ID, t.opts.Metrics, time.Now(), before)
		samplers.Go(func() { recordEngines(sampling, t.opts.Metrics, recording) })
	}
	return func() {
		stopSampling()
		samplers.Wait()
		var server result.Server
		if before != nil {
			run.Simulated = before[0].Simulated
			after := readEngines(ctx, t.opts.Metrics)
			describeEngines(&server, before, after, t.model.ID)
			if recording != nil && after != nil {
				recording.Add(time.Now(), after)
				run.Findings = t.opts.Diagnose(recording)
			}
		}
		gpus.describe(&server, run)
		if server != (result.Server{}) {
			run.Server = &server
		}
	}
}

// recordEngines adds readings until ctx ends. The one after a failed reading covers its time too.
func recordEngines(ctx context.Context, endpoints []enginepage.Endpoint, recording *enginepage.Recording) {
	start := time.Now()
	for sleepUntil(ctx, time.Now().Add(pagePause(time.Since(start)))) {
		if pages := readEngines(ctx, endpoints); pages != nil {
			recording.Add(time.Now(), pages)
		}
	}
}

// pagePause returns the time until the next reading. A page costs an engine some milliseconds on the
// event loop that streams its tokens, so readings are few: ten in the first two seconds, which a short
// run needs, then one a second, and under 1,000 in a day.
func pagePause(elapsed time.Duration) time.Duration {
	const shortest, usual = 200 * time.Millisecond, time.Second
	if elapsed < 10*usual {
		return max(shortest, elapsed/10)
	}
	return max(usual, elapsed/100)
}

// readEngines returns the page of every engine, or nil if one has none: a part
// of the servers must not speak for all.
func readEngines(ctx context.Context, endpoints []enginepage.Endpoint) []enginepage.Page {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	pages := make([]enginepage.Page, len(endpoints))
	var reads errgroup.Group
	for i, e := range endpoints {
		reads.Go(func() (err error) {
			pages[i], err = e.FetchWithHistograms(ctx)
			return err
		})
	}
	isOfNoEngine := func(p enginepage.Page) bool { return !p.IsEngine() }
	if reads.Wait() != nil || len(pages) == 0 || slices.ContainsFunc(pages, isOfNoEngine) {
		return nil
	}
	return pages
}

func describeEngines(server *result.Server, before, after []enginepage.Page, model string) {
	var sum tally.Tally
	for i, page := range after {
		change, _ := page.Since(before[i])
		_, t := change.OfModel(model)
		sum.Add(t)
	}
	if reuse, counted := figure.ReuseOf(&sum); counted {
		server.CacheHitRatio = &reuse.Hit
	}
	if n, ok := sum.Counters[catalog.Preemptions]; ok {
		server.Preemptions = &n
	}
	if n, ok := sum.Counters[catalog.OutputTokens]; ok {
		server.OutputTokens = &n
	}
}
