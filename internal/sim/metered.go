package sim

import (
	"time"

	"gpubooster/internal/perfmodel"
)

// A meteredEngine drives a [perfmodel.Engine] by its rules, and keeps vLLM's metrics of what it does.
type meteredEngine struct {
	scheduler   *perfmodel.Engine
	metrics     *metrics
	computeTime float64 // Seconds of arithmetic so far, from which power follows.
}

// newEngine starts an engine with empty caches. The config must be valid.
func newEngine(c Config, started time.Time) *meteredEngine {
	e := &meteredEngine{scheduler: perfmodel.NewEngine(c.Scheduling(), c.Costs()), metrics: newMetrics(c, started)}
	if c.LMCache.isOn() {
		e.metrics.lmcache = newLMCache(c)
		e.scheduler.Tier = e.metrics.lmcache
	}
	return e
}

// slowDown stretches each step by a factor, for a slow GPU, and adds a time in
// which the GPUs wait for the CPU.
func (e *meteredEngine) slowDown(factor float64, cpuWait time.Duration) {
	e.scheduler.Delay = func(step time.Duration) time.Duration { return fromSeconds(step.Seconds()*factor) + cpuWait }
}

func (e *meteredEngine) isIdle() bool { return e.scheduler.Held() == 0 }

func (e *meteredEngine) add(r *perfmodel.Request, now time.Duration) {
	r.ArrivedAt = now
	e.scheduler.Add(r)
}

// abort leaves r's tokens counted, as vLLM does, but r never counts as finished.
func (e *meteredEngine) abort(r *perfmodel.Request) {
	e.scheduler.Abort(r)
	e.updateGauges()
}

func (e *meteredEngine) schedule(now, horizon time.Duration) (end time.Duration) {
	s, m := e.scheduler, e.metrics
	end = s.Schedule(now, horizon)
	b := s.Batch()
	for _, r := range b.Started {
		m.recordLookup(r)
	}
	m.preemptions, m.drafts, m.acceptedTokens = s.Preemptions, s.Drafts, s.AcceptedTokens
	e.computeTime += s.Costs.Token * float64(b.Steps*(b.Work.Prefill+b.Work.Decoding)+b.Work.Drafted)
	return end
}

func (e *meteredEngine) complete(now time.Duration) *perfmodel.Batch {
	b := e.scheduler.Complete(now)
	e.metrics.recordBatch(b)
	e.updateGauges()
	return b
}

func (e *meteredEngine) updateGauges() {
	e.metrics.running, e.metrics.waiting, e.metrics.kvUsage = e.scheduler.Occupancy()
}
