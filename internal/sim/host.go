package sim

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// chatRoute is where a scenario's requests are said to arrive.
var chatRoute = route{handler: chatPath, method: http.MethodPost}

// A host drives one replica on the virtual clock. Hosts do not affect one
// another, so each is brought up to date only when something concerns it.
type host struct {
	Replica
	ledger *ledger
	meter  *gpuMeter
	engine *meteredEngine // Nil while down.

	now      time.Duration
	stepping bool
	stepEnds time.Duration

	busy        time.Duration // Time spent in steps so far, less the waits for the CPU.
	pastCompute float64       // The compute time of engines that have died.
}

// advance runs the engine until t.
func (h *host) advance(t time.Duration) {
	for h.engine != nil && (h.stepping || !h.engine.isIdle()) {
		if !h.stepping {
			h.stepping, h.stepEnds = true, h.engine.schedule(h.now, t)
		}
		if h.stepEnds > t {
			h.work(t - h.now)
			break
		}
		h.work(h.stepEnds - h.now)
		h.now, h.stepping = h.stepEnds, false
		b := h.engine.complete(h.now)
		h.ledger.recordBatch(b)
		for _, o := range b.Outputs {
			if o.IsFinished() {
				h.engine.metrics.recordResponse(chatRoute, http.StatusOK, h.now-o.ArrivedAt)
			}
		}
	}
	h.now = t
}

// work books some time of the batch under way.
func (h *host) work(d time.Duration) {
	h.busy += d - time.Duration(float64(d)*float64(h.CPUWait)/float64(h.engine.scheduler.Batch().StepTime))
}

// stop ends the engine, if it is up, and returns how many requests it held.
func (h *host) stop() int {
	if h.engine == nil {
		return 0
	}
	held := h.engine.scheduler.Requests()
	h.ledger.settle(held...)
	h.pastCompute += h.engine.computeTime
	h.engine, h.stepping = nil, false
	return len(held)
}

// scrapes returns the state of the host's two targets, stamped with at.
func (h *host) scrapes(at time.Time) [2]Scrape {
	engine := Scrape{Time: at, Host: h.Host, Job: EngineJob, Instance: h.Host + ":8000", Gatherer: prometheus.Gatherers{}}
	activity := gpuActivity{at: h.now, busy: h.busy, computeSeconds: h.pastCompute}
	var usedBytes uint64
	if h.engine != nil {
		engine.Up, engine.Gatherer = true, page(h.engine.metrics.collect).gatherer()
		activity.computeSeconds += h.engine.computeTime
		usedBytes = uint64(h.Config.claimedBytes()) / mib * mib
	}
	gpus := h.meter.read(activity, usedBytes)
	return [2]Scrape{engine, {Time: at, Host: h.Host, Job: GPUJob, Instance: h.Host + ":9400", Up: true, Gatherer: dcgmPage(h.Host, gpus, len(h.meter.faults) > 0).gatherer(), GPUs: gpus}}
}
