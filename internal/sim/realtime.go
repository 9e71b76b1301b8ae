package sim

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/internal/perfmodel"
)

// A liveEngine drives an engine by the wall clock, for concurrent callers. Each
// step sets a timer for its end, so there is nothing to stop once it is idle.
type liveEngine struct {
	started time.Time

	mu       sync.Mutex
	engine   *meteredEngine
	stepping bool
	readers  map[*perfmodel.Request]chan struct{} // Signalled when the request has new tokens.
}

func newLiveEngine(c Config) *liveEngine {
	started := time.Now()
	return &liveEngine{started: started, engine: newEngine(c, started), readers: map[*perfmodel.Request]chan struct{}{}}
}

// progress is how far a request has come.
type progress struct {
	generated, cachedTokens    int
	finished, usedExternalTier bool
}

// generate runs r and yields whenever it has new tokens. A slow reader gets
// several at once and never holds up the engine. If ctx ends or the loop is left
// before r has finished, r is aborted.
func (l *liveEngine) generate(ctx context.Context, r *perfmodel.Request) iter.Seq[progress] {
	return func(yield func(progress) bool) {
		news := l.submit(r)
		defer l.withdraw(r)
		for {
			select {
			case <-ctx.Done():
				return
			case <-news:
			}
			if p := l.progress(r); !yield(p) || p.finished {
				return
			}
		}
	}
}

func (l *liveEngine) submit(r *perfmodel.Request) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.readers[r] = make(chan struct{}, 1)
	now := time.Since(l.started)
	l.engine.add(r, now)
	if !l.stepping {
		l.startStep(now)
	}
	return l.readers[r]
}

// progress also clears r's signal, which may stand for tokens reported here.
func (l *liveEngine) progress(r *perfmodel.Request) progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.readers[r]:
	default:
	}
	return progress{generated: r.Generated, cachedTokens: r.CachedTokens(), finished: r.IsFinished(), usedExternalTier: r.TierHits > 0}
}

func (l *liveEngine) withdraw(r *perfmodel.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.readers, r)
	l.engine.abort(r)
}

// startStep starts a step if there is work. The caller holds mu.
func (l *liveEngine) startStep(now time.Duration) {
	if l.stepping = !l.engine.isIdle(); l.stepping {
		time.AfterFunc(l.engine.schedule(now, now)-now, l.endStep)
	}
}

// endStep reads the clock afresh: a late timer is latency that clients see, so
// the metrics have to show it too.
func (l *liveEngine) endStep() {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Since(l.started)
	for _, o := range l.engine.complete(now).Outputs {
		select {
		case l.readers[o.Request] <- struct{}{}:
		default:
		}
	}
	l.startStep(now)
}

func (l *liveEngine) recordResponse(rt route, status int, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.engine.metrics.recordResponse(rt, status, took)
}

func (l *liveEngine) collect(ch chan<- prometheus.Metric) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.engine.metrics.collect(ch)
}
