package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// An engine is vLLM's V1 scheduler with a cost model in place of the GPU. It has
// no clock and is not safe for concurrent use. A driver calls schedule, lets the
// time that it returns come, calls complete, and repeats until idle. It may add
// and abort requests at any point.
type engine struct {
	config   Config
	cost     costModel
	gpu      *blockPool
	external *blockPool // Nil without an external tier.
	lmcache  *lmcache   // Nil without LMCache.
	metrics  *metrics
	drafts   *rand.Rand // Decides which draft tokens are right.

	// A driver may stretch each step by a factor, for a slow GPU, and add a time
	// in which the GPUs wait for the CPU.
	slowdown float64
	cpuWait  time.Duration

	// Requests that arrive during a step are in the inbox, which vLLM counts
	// neither in its queue length nor in queue time.
	inbox, waiting, running []*request

	batch       batch
	computeTime float64 // Seconds of arithmetic so far, from which power follows.
}

// A batch is one step, or a run of identical decode steps.
type batch struct {
	steps    int
	stepTime time.Duration
	outputs  []output // Filled by complete.
}

// An output says that a request got one token from each step of a batch, and
// any drafts that were accepted.
type output struct {
	*request
	// gap is the wait for the first of those tokens since the one before. It
	// means nothing for a request's first token, which is always alone in its
	// batch.
	gap time.Duration
}

// newEngine starts an engine with empty caches. The config must be valid.
func newEngine(c Config, started time.Time) *engine {
	e := &engine{config: c, cost: c.costModel(), gpu: newBlockPool(c.gpuBlocks()), metrics: newMetrics(c, started)}
	e.drafts, e.slowdown = rand.New(rand.NewPCG(0, 0)), 1
	if c.LMCache.isOn() {
		e.lmcache = newLMCache(c)
		e.metrics.lmcache = e.lmcache
	}
	if blocks := c.externalBlocks(); blocks > 0 {
		e.external = newBlockPool(blocks)
	}
	return e
}

func (e *engine) idle() bool { return len(e.inbox)+len(e.waiting)+len(e.running) == 0 }

// unfinished returns every request that the engine holds.
func (e *engine) unfinished() []*request { return slices.Concat(e.running, e.waiting, e.inbox) }

func (e *engine) add(r *request, now time.Duration) {
	r.arrivedAt = now
	e.inbox = append(e.inbox, r)
}

// abort forgets r and frees its blocks. As in vLLM, its tokens stay counted but
// it never counts as finished. Aborting a finished request does nothing.
func (e *engine) abort(r *request) {
	is := func(other *request) bool { return other == r }
	e.inbox = slices.DeleteFunc(e.inbox, is)
	e.waiting = slices.DeleteFunc(e.waiting, is)
	e.running = slices.DeleteFunc(e.running, is)
	e.gpu.release(&r.lease)
	e.updateGauges()
}

// schedule starts a batch and returns when it will end. The driver promises to
// neither add, abort nor look at anything before horizon, which allows a batch
// of several steps if it ends by then. The outcome is the same as that of
// single steps. The engine must not be idle.
func (e *engine) schedule(now, horizon time.Duration) (end time.Duration) {
	for _, r := range e.inbox {
		r.queuedAt = now
	}
	e.waiting = append(e.waiting, e.inbox...)
	e.inbox = e.inbox[:0]

	var w work
	before := len(e.running)
	e.continueRunning(&w)
	// Admitting after a preemption would only cause another.
	if len(e.running) == before {
		e.admitWaiting(&w, now)
	}

	b := &e.batch
	b.steps, b.stepTime = 1, fromSeconds(e.cost.stepTime(w).Seconds()*e.slowdown)+e.cpuWait
	if fit := int((horizon - now) / b.stepTime); fit > 1 && len(e.running) == before && w.computed == before && w.drafted == 0 {
		b.steps = e.repeatDecode(fit)
	}
	e.computeTime += e.cost.perComputed * float64(b.steps*w.computed+w.drafted)
	return now + time.Duration(b.steps)*b.stepTime
}

// continueRunning gives running requests their next tokens, oldest first, and
// preempts the youngest when blocks run out. No request takes more of the budget
// than it did when a younger one was admitted, so the budget reaches all of them.
func (e *engine) continueRunning(w *work) {
	for i := 0; i < len(e.running); {
		r := e.running[i]
		if e.reserve(r, r.length()) {
			e.assign(r, w)
			i++
		} else {
			e.preemptYoungest()
		}
	}
}

// reserve makes r hold blocks for the given number of tokens, if they fit.
func (e *engine) reserve(r *request, tokens int) bool {
	return tokens <= r.lease.blocks*e.config.BlockSize || e.gpu.grow(&r.lease, e.blocksFor(tokens))
}

func (e *engine) blocksFor(tokens int) int {
	return (tokens + e.config.BlockSize - 1) / e.config.BlockSize
}

// preemptYoungest sends a request back to the head of the queue. It keeps its
// tokens, but must compute them again.
func (e *engine) preemptYoungest() {
	last := len(e.running) - 1
	r := e.running[last]
	e.running = e.running[:last]
	e.gpu.release(&r.lease)
	r.preemptions++
	e.metrics.preemptions++
	e.waiting = slices.Insert(e.waiting, 0, r)
}

// admitWaiting starts requests in order of arrival until slots, budget or
// blocks run out.
func (e *engine) admitWaiting(w *work, now time.Duration) {
	for len(e.waiting) > 0 && len(e.running) < e.config.MaxNumSeqs && w.computed < e.config.MaxNumBatchedTokens {
		r := e.waiting[0]
		gpuHit, externalHit, ok := e.allocate(r)
		if !ok {
			return
		}
		if r.preemptions == 0 {
			r.admittedAt, r.gpuHitTokens, r.externalHitTokens = now, gpuHit, externalHit
			e.metrics.recordLookup(r)
		}
		r.computed = gpuHit + externalHit
		w.loaded += externalHit
		e.assign(r, w)
		e.waiting = e.waiting[1:]
		e.running = append(e.running, r)
	}
}

// allocate gives r blocks for all its known tokens, if they fit, and returns how
// many of those tokens each tier supplies.
func (e *engine) allocate(r *request) (gpuHit, externalHit int, ok bool) {
	// The last token is always computed: its logits give the next one.
	spans := r.spans
	if n := len(spans); n > 0 && spans[n-1].to*e.config.BlockSize >= r.length() {
		spans = spans[:n-1]
	}
	hits := e.gpu.match(spans)
	if !e.gpu.acquire(&r.lease, hits, e.blocksFor(r.length())) {
		return 0, 0, false
	}
	if e.external != nil {
		externalHit = e.tokensIn(e.external.match(spans[len(hits):]))
	} else if e.lmcache != nil {
		externalHit = e.lmcache.retrieve(spans, r.length(), e.tokensIn(hits))
	}
	return e.tokensIn(hits), externalHit, true
}

func (e *engine) tokensIn(spans []span) int { return blocksIn(spans) * e.config.BlockSize }

// assign puts as many of r's uncomputed tokens in the step as the budget allows.
// As in vLLM, their blocks can be hit by the rest of the same step.
func (e *engine) assign(r *request, w *work) {
	r.scheduled = min(r.length()-r.computed, e.config.MaxNumBatchedTokens-w.computed, cmp.Or(e.config.LongPrefillTokenThreshold, r.length()))
	r.accepted = e.speculate(r, w)
	w.computed += r.scheduled
	w.context += r.meanContext()
	if e.config.EnablePrefixCaching && r.lease.offered < len(r.spans) {
		e.gpu.publish(&r.lease, r.spans, (r.computed+r.scheduled)/e.config.BlockSize)
	}
}

// repeatDecode stretches a step of one token a request to at most limit steps,
// and returns their number. It stops where a request ends or blocks could run
// out; until then nothing is freed, so no waiting request can be admitted.
func (e *engine) repeatDecode(limit int) int {
	steps := min(limit, 1+e.gpu.free/len(e.running)*e.config.BlockSize)
	for _, r := range e.running {
		if r.generated == 0 || r.computed+1 < r.length() {
			return 1
		}
		steps = min(steps, r.outputTokens-r.generated)
	}
	for _, r := range e.running {
		r.scheduled = steps
		e.reserve(r, r.computed+steps)
	}
	return steps
}

// complete ends the batch under way and returns it. The result is valid until
// the next call to schedule.
func (e *engine) complete(now time.Duration) *batch {
	b := &e.batch
	b.outputs = b.outputs[:0]
	firstStepEnd := now - time.Duration(b.steps-1)*b.stepTime
	stillRunning := e.running[:0]
	for _, r := range e.running {
		if r.computed += r.scheduled; r.computed >= r.length() {
			if r.generated == 0 {
				e.finishPrefill(r, now)
			}
			b.outputs = append(b.outputs, output{r, firstStepEnd - r.lastTokenAt})
			r.generated += b.steps + r.accepted
			r.computed += r.accepted
			r.lastTokenAt = now
		}
		if r.finished() {
			e.gpu.release(&r.lease)
		} else {
			stillRunning = append(stillRunning, r)
		}
	}
	e.running = stillRunning
	e.metrics.recordBatch(b)
	e.updateGauges()
	return b
}

// finishPrefill notes r's first token and writes its prompt through to the
// external tier.
func (e *engine) finishPrefill(r *request, now time.Duration) {
	if r.firstTokenAt = now; r.skipsOffloading {
		return
	}
	if e.external != nil {
		e.external.store(r.spans, r.promptTokens/e.config.BlockSize)
	} else if e.lmcache != nil {
		e.lmcache.store(r.spans, r.promptTokens)
	}
}

func (e *engine) updateGauges() {
	e.metrics.running, e.metrics.waiting, e.metrics.kvUsage = len(e.running), len(e.waiting), e.gpu.usage()
}
