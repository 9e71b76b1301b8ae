package exporter

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/exporter/gpus"
	"gpubooster/exporter/metric"
	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/figure"
	"gpubooster/internal/gpu"
	"gpubooster/internal/tally"
)

// A Page is a metrics page to poll.
type Page struct {
	// Name is its label value, normally a host and port.
	Name  string
	Fetch func(context.Context) (enginepage.Page, error)
}

// An Engine is a model server with what belongs to it.
type Engine struct {
	Page
	// LMCache lists the pages that its LMCache serves itself.
	LMCache []Page
	// GPUs are those that it runs on, or nil if that is not known.
	GPUs *gpu.Selection
}

// A feed turns the readings of one page into changes.
type feed struct {
	Page
	last *enginepage.Page
	// change and err are those of the latest poll. Counters do not grow in the
	// first change: what they hold then has a past of unknown length.
	change enginepage.Change
	err    error
	polled bool
}

var (
	errNoEngine   = errors.New("the page has no vLLM, SGLang, TensorRT-LLM or llama.cpp series; check the port, and that the engine's metrics are on")
	errAlternates = errors.New("the address leads to several servers in turn, as a load balancer does; give each replica's own")
)

func (f *feed) poll(ctx context.Context, ofEngine bool, log *slog.Logger) {
	page, err := f.Fetch(ctx)
	if err == nil && ofEngine && !page.IsEngine() {
		err = errNoEngine
	}
	if err == nil && f.last != nil && page.ReturnsToOlderProcess(*f.last) {
		_, *f.last = page.Since(*f.last)
		err = errAlternates
	}
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
	case err != nil && f.err == nil:
		log.Warn("Cannot read metrics; will keep trying", "from", f.Name, "err", err)
	case err == nil && (f.err != nil || !f.polled):
		log.Info("Reading metrics", "from", f.Name)
	}
	if f.change, f.err, f.polled = nil, err, true; err != nil {
		return
	}
	if f.last == nil {
		f.last = &page
	}
	f.change, *f.last = page.Since(*f.last)
}

// A watcher follows one engine. One goroutine polls it and any may collect.
type watcher struct {
	Engine
	window time.Duration
	log    *slog.Logger
	engine *feed
	caches []*feed

	models map[string]*modelState
	// readAt is when the engine last answered, and gpus were its GPUs then.
	readAt time.Time
	gpus   []gpus.State
	// warned says that the log already has why its GPUs are unclear.
	warned bool

	snapshot atomic.Pointer[[]prometheus.Metric]
	// onlyModel is the last model that the engine was seen to serve alone.
	onlyModel atomic.Pointer[string]
}

type modelState struct {
	prompts      ledger
	outputTokens float64
	// countsTokens says that the engine has shown a counter of them. A missing one is not zero.
	countsTokens bool
	recent       window
	latest       *tally.Tally
	// stalledSince has, for each data-parallel engine with work, the first poll of those
	// with work pending and no progress after it.
	stalledSince map[string]time.Time
}

func newWatcher(e Engine, opts Options) *watcher {
	w := &watcher{Engine: e, window: opts.Window, log: opts.Logger, engine: &feed{Page: e.Page}}
	if opts.QuietPages {
		w.log = slog.New(slog.DiscardHandler)
	}
	for _, page := range e.LMCache {
		w.caches = append(w.caches, &feed{Page: page})
	}
	return w
}

// poll reads the pages and publishes what follows from them. own lists the
// engine's GPUs, and shared says that another engine uses one of them too.
func (w *watcher) poll(ctx context.Context, now time.Time, own []gpus.State, shared bool) error {
	var fetching sync.WaitGroup
	for _, cache := range w.caches {
		fetching.Go(func() { cache.poll(ctx, false, w.log) })
	}
	w.engine.poll(ctx, true, w.log)
	fetching.Wait()

	change, err := w.engine.change, w.engine.err
	page := []prometheus.Metric{engineUp.Of(metric.Bool(err == nil), w.Name)}
	for _, cache := range w.caches {
		change, err = append(change, cache.change...), errors.Join(err, cache.err)
		page = append(page, lmcacheUp.Of(metric.Bool(cache.err == nil), w.Name, cache.Name))
	}
	if w.engine.err == nil {
		w.advance(change, now, own)
	}
	for name, m := range w.models {
		out := samples{&page, []string{w.Name, name}}
		m.writeTotals(out, own)
		if w.engine.err == nil {
			w.writeState(out, m, now)
			writeCache(out, m.recent.sum())
			if !shared && len(w.models) == 1 {
				writeEfficiency(out, m.recent, own)
			}
		}
	}
	w.snapshot.Store(&page)
	return err
}

// advance books one change. A model that the engine no longer serves is dropped.
func (w *watcher) advance(change enginepage.Change, now time.Time, own []gpus.State) {
	tallies := change.ByModel()
	if w.models == nil {
		w.models, w.readAt, w.gpus = map[string]*modelState{}, now, own
	}
	maps.DeleteFunc(w.models, func(name string, _ *modelState) bool { return tallies[name] == nil })
	for name, t := range tallies {
		if w.models[name] == nil {
			w.models[name] = &modelState{}
		}
		if len(tallies) == 1 {
			w.onlyModel.Store(&name)
		}
		m := w.models[name]
		m.latest = t
		m.outputTokens += t.Counters[catalog.OutputTokens]
		m.countsTokens = m.countsTokens || t.Has(catalog.OutputTokens)
		m.prompts.add(t, now)
		m.recent.add(slot{from: w.readAt, to: now, tally: *t, gpus: w.gpus}, w.window)
		since := map[string]time.Time{}
		for rank, own := range change.ByEngine(name) {
			if !enginepage.Pending(own) {
				continue
			}
			if since[rank] = m.stalledSince[rank]; since[rank].IsZero() || !figure.IsStill(own) {
				since[rank] = now
			}
		}
		m.stalledSince = since
	}
	w.readAt, w.gpus = now, own
}

// samples appends the samples of one model of one engine to a page.
type samples struct {
	page   *[]prometheus.Metric
	labels []string
}

func (s samples) add(d *metric.Def, value float64, labels ...string) {
	*s.page = append(*s.page, d.Of(value, slices.Concat(s.labels, labels)...))
}

// writeTotals writes what stays true while the engine is down.
func (m *modelState) writeTotals(out samples, own []gpus.State) {
	if m.countsTokens {
		out.add(outputTokens, m.outputTokens)
	}
	for s, n := range m.prompts.booked {
		out.add(promptTokens, n, string(s))
	}
	for _, g := range own {
		out.add(gpuEngine, 1, strconv.Itoa(g.Index), g.UUID)
	}
}

func (w *watcher) writeState(out samples, m *modelState, now time.Time) {
	if m.latest.Has(catalog.RunningRequests) && m.latest.Has(catalog.OutputTokens) {
		var longest time.Duration
		for _, since := range m.stalledSince {
			longest = max(longest, now.Sub(since))
		}
		out.add(stalled, longest.Seconds())
	}
	if m.latest.Has(catalog.KVCapacity) {
		out.add(kvCapacity, m.latest.Gauges[catalog.KVCapacity].Integral)
	} else if tokens := w.engine.last.CacheConfig().Tokens; tokens > 0 && len(w.models) == 1 {
		out.add(kvCapacity, float64(tokens))
	}
}

func writeCache(out samples, t *tally.Tally) {
	if ratio, ok := t.Ratio(catalog.LMCacheHits, catalog.LMCacheLookups); ok {
		out.add(lmcacheHitRatio, ratio)
	}
	reuse, counted := figure.ReuseOf(t)
	if !counted || t.Has(catalog.PromptTokens) && t.Counters[catalog.PromptTokens] == 0 {
		return
	}
	out.add(hitBound, reuse.Hit.Lower, "lower")
	out.add(hitBound, reuse.Hit.Upper, "upper")
	reliable := reuse.Hit.IsExact() || !reuse.Recounted && !reuse.Overlaps && !reuse.Uncounted
	if reliable {
		out.add(hitRatio, reuse.Hit.Value)
	}
	if reuse.Tiered && reuse.Tokens > 0 && (reliable || !reuse.Recounted && !reuse.Uncounted) {
		out.add(tierHitRatio, reuse.GPU.Value, string(gpuCache))
	}
	if reuse.Tiered && reliable && (t.Has(catalog.ExternalHits) || t.Has(catalog.ExternalCachedTokens)) {
		out.add(tierHitRatio, reuse.External.Value, string(externalCache))
	}
}

func writeEfficiency(out samples, recent window, own []gpus.State) {
	if perSecond, known := recent.outputRate(); known && len(own) > 0 {
		out.add(tokensPerGPU, perSecond/float64(len(own)))
	}
	// The GPUs may have been read for only the later part of the window.
	for i, s := range recent {
		if watts, known := meanWatts(s.gpus, own); known {
			if perSecond, known := recent[i:].outputRate(); known && perSecond > 0 {
				out.add(joulesPerToken, watts/perSecond)
			}
			return
		}
	}
}
