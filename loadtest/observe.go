package loadtest

import (
	"context"
	"sync"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/loadtest/result"
)

const pageTimeout = 5 * time.Second

// observe starts to follow the server's own metrics. The function that it
// returns adds to run, which must have its figures by then, what they showed.
func (t *Tester) observe(ctx context.Context, run *result.Run) (stop func()) {
	ctx = context.WithoutCancel(ctx) // An interrupted run is reported too.
	before := readEngines(ctx, t.opts.Metrics)
	sampling, stopSampling := context.WithCancel(ctx)
	var (
		gpus    gpuLog
		sampler sync.WaitGroup
	)
	if len(t.opts.Exporters) > 0 {
		sampler.Go(func() { gpus = sampleGPUs(sampling, t.opts.Exporters, t.model.ID, t.opts.Logger) })
	}
	return func() {
		stopSampling()
		sampler.Wait()
		var server result.Server
		if before != nil {
			run.Simulated = before[0].Simulated
			describeEngines(&server, before, readEngines(ctx, t.opts.Metrics), t.model.ID)
		}
		gpus.describe(&server, run)
		if server != (result.Server{}) {
			run.Server = &server
		}
	}
}

// readEngines returns the page of every engine, or nil if one has none: a part
// of the servers must not speak for all.
func readEngines(ctx context.Context, endpoints []enginepage.Endpoint) (pages []enginepage.Page) {
	for _, e := range endpoints {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		page, err := e.Fetch(ctx)
		if cancel(); err != nil || !page.IsEngine() {
			return nil
		}
		pages = append(pages, page)
	}
	return pages
}

func describeEngines(server *result.Server, before, after []enginepage.Page, model string) {
	var sum tally.Tally
	for i, page := range after {
		change, _ := page.Since(before[i])
		models := change.ByModel()
		for name, t := range models {
			if name == model || len(models) == 1 {
				sum.Add(*t)
			}
		}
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
