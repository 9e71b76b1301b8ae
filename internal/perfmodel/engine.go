package perfmodel

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
)

// Settings are those of one engine that its scheduler reads.
type Settings struct {
	MaxSequences, MaxBatchedTokens int
	// LongPrefillThreshold, unless 0, limits one prompt's tokens in a step.
	LongPrefillThreshold int
	// KVBlocks of BlockSize tokens fit on the GPUs, and TierBlocks in a second tier.
	BlockSize, KVBlocks, TierBlocks int
	PrefixCaching                   bool
	// DraftTokens is the length of a speculative draft. Acceptance is the chance
	// that one of them is right, if those before it were.
	DraftTokens int
	Acceptance  float64
}

// An Engine is vLLM's V1 scheduler with costs in place of the GPU. It has no clock and is not
// safe for concurrent use. A driver calls Schedule, lets the time that it returns come, calls
// Complete, and repeats until it is idle. It may add and abort requests at any point.
type Engine struct {
	Costs Costs
	// Tier is nil without a second tier.
	Tier Tier
	// Preemptions counts them since the start.
	Preemptions int

	settings Settings
	gpu      *blockPool
	drafts   *rand.Rand // Decides which draft tokens are right.
	// Requests that arrive during a step are in the inbox, which vLLM counts
	// neither in its queue length nor in queue time.
	inbox, waiting, running []*Request
	batch                   Batch
}

// A Batch is one step, or a run of identical decode steps.
type Batch struct {
	Steps    int
	StepTime time.Duration
	// Work is that of one step.
	Work Work
	// Outputs is filled by Complete.
	Outputs []Output
}

// An Output says that a request got one token from each step of a batch, and
// any drafts that were accepted.
type Output struct {
	*Request
	// Gap is the wait for the first of those tokens since the one before. It means
	// nothing for a request's first token, which is always alone in its batch.
	Gap time.Duration
}

// NewEngine starts an engine with empty caches. The token budget must cover every
// running request, and each request must fit in an empty KV cache.
func NewEngine(s Settings, c Costs) *Engine {
	e := &Engine{Costs: c, settings: s, gpu: newBlockPool(s.KVBlocks), drafts: rand.New(rand.NewPCG(0, 0))}
	if s.TierBlocks > 0 {
		e.Tier = &offloading{newBlockPool(s.TierBlocks), s.BlockSize}
	}
	return e
}

// Held returns the number of requests that the engine has.
func (e *Engine) Held() int { return len(e.inbox) + len(e.waiting) + len(e.running) }

// Add gives the engine a request, which joins the queue at the next step.
func (e *Engine) Add(r *Request) { e.inbox = append(e.inbox, r) }

// Schedule starts a batch and returns when it will end. The driver promises to
// neither add, abort nor look at anything before horizon, which allows a batch
// of several steps if it ends by then. The outcome is the same as that of
// single steps. The engine must hold a request.
func (e *Engine) Schedule(now, horizon time.Duration) (end time.Duration) {
	for _, r := range e.inbox {
		r.QueuedAt = now
	}
	e.waiting = append(e.waiting, e.inbox...)
	e.inbox = e.inbox[:0]

	b, before := &e.batch, len(e.running)
	b.Work = Work{}
	e.continueRunning(&b.Work)
	// Admitting after a preemption would only cause another.
	if len(e.running) == before {
		e.admitWaiting(&b.Work, now)
	}
	b.Steps, b.StepTime = 1, e.Costs.StepTime(b.Work)
	onlyDecodes := len(e.running) == before && b.Work.Prefill == 0 && b.Work.Drafted == 0
	if fit := int((horizon - now) / b.StepTime); fit > 1 && onlyDecodes {
		b.Steps = e.repeatDecode(fit)
	}
	return now + time.Duration(b.Steps)*b.StepTime
}

// continueRunning gives running requests their next tokens, oldest first, and
// preempts the youngest when blocks run out. No request takes more of the budget
// than it did when a younger one was admitted, so the budget reaches all of them.
func (e *Engine) continueRunning(w *Work) {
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
func (e *Engine) reserve(r *Request, tokens int) bool {
	return tokens <= r.lease.blocks*e.settings.BlockSize || e.gpu.grow(&r.lease, e.blocksFor(tokens))
}

func (e *Engine) blocksFor(tokens int) int {
	return (tokens + e.settings.BlockSize - 1) / e.settings.BlockSize
}

// preemptYoungest sends a request back to the head of the queue. It keeps its
// tokens, but must compute them again.
func (e *Engine) preemptYoungest() {
	last := len(e.running) - 1
	r := e.running[last]
	e.running = e.running[:last]
	e.gpu.release(&r.lease)
	r.Preemptions++
	e.Preemptions++
	e.waiting = slices.Insert(e.waiting, 0, r)
}

// admitWaiting starts requests in order of arrival until slots, budget or
// blocks run out.
func (e *Engine) admitWaiting(w *Work, now time.Duration) {
	for len(e.waiting) > 0 && len(e.running) < e.settings.MaxSequences && w.computed() < e.settings.MaxBatchedTokens {
		r := e.waiting[0]
		gpuHit, externalHit, ok := e.allocate(r)
		if !ok {
			return
		}
		if r.Preemptions == 0 {
			r.AdmittedAt, r.GPUHits, r.TierHits = now, gpuHit, externalHit
		}
		r.computed = gpuHit + externalHit
		w.Loaded += externalHit
		e.assign(r, w)
		e.waiting = e.waiting[1:]
		e.running = append(e.running, r)
	}
}

// allocate gives r blocks for all its known tokens, if they fit, and returns how
// many of those tokens each tier supplies.
func (e *Engine) allocate(r *Request) (gpuHit, externalHit int, ok bool) {
	// The last token is always computed: its logits give the next one.
	spans := r.Spans
	if n := len(spans); n > 0 && spans[n-1].To*e.settings.BlockSize >= r.length() {
		spans = spans[:n-1]
	}
	hits := e.gpu.match(spans)
	if !e.gpu.acquire(&r.lease, hits, e.blocksFor(r.length())) {
		return 0, 0, false
	}
	if e.Tier != nil {
		externalHit = e.Tier.Retrieve(spans, r.length(), e.tokensIn(hits))
	}
	return e.tokensIn(hits), externalHit, true
}

func (e *Engine) tokensIn(spans []Span) int { return blocksIn(spans) * e.settings.BlockSize }

// assign puts as many of r's uncomputed tokens in the step as the budget allows.
// As in vLLM, their blocks can be hit by the rest of the same step.
func (e *Engine) assign(r *Request, w *Work) {
	r.scheduled = min(r.length()-r.computed, e.settings.MaxBatchedTokens-w.computed(), cmp.Or(e.settings.LongPrefillThreshold, r.length()))
	r.accepted = e.speculate(r, w)
	if w.Context += r.meanContext(); r.isDecoding() {
		w.Decoding++
	} else {
		w.Prefill += r.scheduled
		w.Attended += r.scheduled * (r.computed + r.scheduled/2)
	}
	if e.settings.PrefixCaching && r.lease.offered < len(r.Spans) {
		e.gpu.publish(&r.lease, r.Spans, (r.computed+r.scheduled)/e.settings.BlockSize)
	}
}

// repeatDecode stretches a step of one token a request to at most limit steps,
// and returns their number. It stops where a request ends or blocks could run
// out; until then nothing is freed, so no waiting request can be admitted.
func (e *Engine) repeatDecode(limit int) int {
	steps := min(limit, 1+e.gpu.free/len(e.running)*e.settings.BlockSize)
	for _, r := range e.running {
		if !r.isDecoding() {
			return 1
		}
		steps = min(steps, r.OutputTokens-r.Generated)
	}
	for _, r := range e.running {
		r.scheduled = steps
		e.reserve(r, r.computed+steps)
	}
	return steps
}

// Complete ends the batch under way and returns it. The result is valid until
// the next call to Schedule.
func (e *Engine) Complete(now time.Duration) *Batch {
	b := &e.batch
	b.Outputs = b.Outputs[:0]
	firstStepEnd := now - time.Duration(b.Steps-1)*b.StepTime
	stillRunning := e.running[:0]
	for _, r := range e.running {
		if r.computed += r.scheduled; r.computed >= r.length() {
			if r.Generated == 0 {
				e.finishPrefill(r, now)
			}
			b.Outputs = append(b.Outputs, Output{r, firstStepEnd - r.LastTokenAt})
			r.Generated += b.Steps + r.accepted
			r.computed += r.accepted
			r.LastTokenAt = now
		}
		if r.IsFinished() {
			e.gpu.release(&r.lease)
		} else {
			stillRunning = append(stillRunning, r)
		}
	}
	e.running = stillRunning
	return b
}

// finishPrefill notes r's first token and writes its prompt through to the second tier.
func (e *Engine) finishPrefill(r *Request, now time.Duration) {
	if r.FirstTokenAt = now; e.Tier != nil {
		e.Tier.Store(r.Spans, r.PromptTokens)
	}
}

// speculate adds a draft to the step if r is decoding, and returns how many of
// its tokens r will keep. Drafts take time, but nothing of the token budget.
func (e *Engine) speculate(r *Request, w *Work) (accepted int) {
	s := &e.settings
	if s.DraftTokens == 0 || !r.isDecoding() {
		return 0
	}
	most := min(s.DraftTokens, r.OutputTokens-r.Generated-1)
	for accepted < most && e.drafts.Float64() < s.Acceptance && e.reserve(r, r.length()+accepted+1) {
		accepted++
	}
	w.Drafted += s.DraftTokens
	return accepted
}
