package perfmodel

import (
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
	// IsSimplified departs from vLLM in the ways that the simulator documents. A request takes the blocks of
	// its whole prompt at once, and obeys LongPrefillThreshold even alone. When it is preempted it finds only
	// its Spans again. A freed block that is not full waits for its eviction like any other, and
	// of a span that two requests computed only the first copy can be found.
	IsSimplified bool
}

// An Engine is vLLM's V1 scheduler with costs in place of the GPU. It has no clock and is not
// safe for concurrent use. A driver calls Schedule, lets the time that it returns come, calls
// Complete, and repeats until it is idle. It may add and abort requests at any point.
type Engine struct {
	Costs Costs
	// Tier is nil without a second tier.
	Tier Tier
	// Delay, unless nil, returns what a step really takes, given what Costs say.
	Delay func(time.Duration) time.Duration
	// These count since the start.
	Preemptions, Drafts, AcceptedTokens int

	settings     Settings
	onlyPrefills bool // It hands each request over when the prompt is computed.
	gpu          *blockPool
	fullest      float64    // The highest share of it in use so far.
	drafts       *rand.Rand // Decides which draft tokens are right.
	// Requests that arrive during a step are in the inbox, which vLLM counts
	// neither in its queue length nor in queue time.
	inbox, waiting, running []*Request
	batch                   Batch
	chunkLimit              int // The most tokens of one request in it.
}

// A Batch is one step, or a run of identical decode steps.
type Batch struct {
	Steps    int
	StepTime time.Duration
	// Work is that of one step.
	Work Work
	// Outputs is filled by Complete.
	Outputs []Output
	// Started are the requests that it admitted for the first time.
	Started []*Request

	prefilled []*Request // Those that a prefill engine is done with.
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
	e.gpu.cachesDuplicates = !s.IsSimplified
	if s.TierBlocks > 0 {
		e.Tier = &offloading{NewCache(s.TierBlocks), s.BlockSize}
	}
	return e
}

// warm leaves the caches as they would be after a request for each prefix.
func (e *Engine) warm(prefixes []Span) {
	for i, prefix := range prefixes {
		if e.settings.PrefixCaching {
			Cache{e.gpu}.Store(prefixes[i:i+1], prefix.To)
		}
		if e.Tier != nil {
			e.Tier.Store(prefixes[i:i+1], prefix.To*e.settings.BlockSize)
		}
	}
}

// Held returns the number of requests that the engine has.
func (e *Engine) Held() int { return len(e.inbox) + len(e.waiting) + len(e.running) }

// Requests returns those that the engine has.
func (e *Engine) Requests() []*Request { return slices.Concat(e.running, e.waiting, e.inbox) }

// Occupancy returns what vLLM's gauges show: the requests that run and that wait, and the share of KV blocks in use.
func (e *Engine) Occupancy() (running, waiting int, kvUsage float64) {
	return len(e.running), len(e.waiting), e.gpu.usage()
}

// Batch returns the batch under way, or else the last one.
func (e *Engine) Batch() *Batch { return &e.batch }

// Abort forgets a request and frees its blocks. It does nothing to one that has finished.
func (e *Engine) Abort(r *Request) {
	is := func(other *Request) bool { return other == r }
	e.inbox = slices.DeleteFunc(e.inbox, is)
	e.waiting = slices.DeleteFunc(e.waiting, is)
	e.running = slices.DeleteFunc(e.running, is)
	e.release(r)
}

// Add gives the engine a request, which joins the queue at the next step.
func (e *Engine) Add(r *Request) { e.inbox = append(e.inbox, r) }

// Schedule starts a batch and returns when it will end. The driver promises to
// neither add, abort nor look at anything before horizon, which allows a batch
// of several steps if it ends by then. The outcome is the same as that of
// single steps. The engine must hold a request.
func (e *Engine) Schedule(now, horizon time.Duration) (end time.Duration) {
	for _, r := range e.inbox {
		if r.stage == handedOver {
			r.requeuedAt = now
		} else {
			r.QueuedAt = now
		}
	}
	e.waiting = append(e.waiting, e.inbox...)
	e.inbox = e.inbox[:0]

	b, before := &e.batch, len(e.running)
	b.Work, b.Started, e.chunkLimit = Work{}, b.Started[:0], e.longestChunk()
	e.continueRunning(&b.Work)
	// Admitting after a preemption would only cause another.
	if len(e.running) == before {
		e.admitWaiting(&b.Work, now)
	}
	b.Steps, b.StepTime = 1, e.Costs.StepTime(b.Work)
	if e.Delay != nil {
		b.StepTime = e.Delay(b.StepTime)
	}
	onlyDecodes := len(e.running) == before && b.Work.Prefill == 0 && b.Work.Drafted == 0
	if onlyDecodes && horizon-now >= 2*b.StepTime {
		b.Steps = e.repeatDecode(int((horizon - now) / b.StepTime))
	}
	return now + time.Duration(b.Steps)*b.StepTime
}

// interrupt ends the batch under way, which began at start, with the step that
// reaches the time at, and returns when that is.
func (e *Engine) interrupt(start, at time.Duration) (end time.Duration) {
	b := &e.batch
	b.Steps = min(b.Steps, max(int((at-start+b.StepTime-1)/b.StepTime), 1))
	return start + time.Duration(b.Steps)*b.StepTime
}

// longestChunk returns the most tokens that one request may have in the coming step.
// vLLM waives the threshold for a request that can hold up no other.
func (e *Engine) longestChunk() int {
	s := &e.settings
	if s.LongPrefillThreshold == 0 || e.Held() == 1 && !s.IsSimplified {
		return s.MaxBatchedTokens
	}
	return s.LongPrefillThreshold
}

// chunk returns how many of r's uncomputed tokens the step has room for.
func (e *Engine) chunk(r *Request, w *Work) int {
	return min(r.length()-r.computed, e.settings.MaxBatchedTokens-w.computed(), e.chunkLimit)
}

// continueRunning gives running requests their next tokens, oldest first, and
// preempts the youngest when blocks run out. No request takes more of the budget
// than it did when a younger one was admitted, so the budget reaches all of them.
func (e *Engine) continueRunning(w *Work) {
	for i := 0; i < len(e.running); {
		r := e.running[i]
		if e.decodesPlainly(r) {
			r.scheduled = 1
			w.Decoding++
			w.Context += r.meanContext()
			i++
		} else if r.scheduled = e.chunk(r, w); e.reserve(r, r.computed+r.scheduled) {
			e.assign(r, w)
			i++
		} else {
			e.preemptYoungest()
		}
	}
}

// decodesPlainly reports whether r's next token needs no new block, draft or entry in the prefix cache.
// That is so for nearly every request of nearly every step, which makes it worth a short cut.
func (e *Engine) decodesPlainly(r *Request) bool {
	isNextToken := r.Generated > 1 && r.computed+1 == r.length()
	hasBlock := r.computed < r.lease.blocks*e.settings.BlockSize
	isPublished := !e.settings.PrefixCaching || r.lease.offered == len(r.Spans)
	return isNextToken && hasBlock && isPublished && e.settings.DraftTokens == 0
}

// reserve makes r hold blocks for the given number of tokens, if they fit.
func (e *Engine) reserve(r *Request, tokens int) bool {
	return tokens <= r.lease.blocks*e.settings.BlockSize || e.gpu.grow(&r.lease, e.blocksFor(tokens))
}

func (e *Engine) blocksFor(tokens int) int {
	return (tokens + e.settings.BlockSize - 1) / e.settings.BlockSize
}

// release frees r's blocks. Those that are full stay in the prefix cache.
func (e *Engine) release(r *Request) remains {
	filled := 0
	if e.settings.IsSimplified {
		filled = r.lease.blocks
	} else if e.settings.PrefixCaching {
		filled = min(r.computed/e.settings.BlockSize, r.lease.blocks)
	}
	return e.gpu.release(&r.lease, filled)
}

// preemptYoungest sends a request back to the head of the queue. It keeps its
// tokens, but must compute again those that the prefix cache loses meanwhile.
func (e *Engine) preemptYoungest() {
	last := len(e.running) - 1
	r := e.running[last]
	e.running = e.running[:last]
	if left := e.release(r); !e.settings.IsSimplified {
		r.remains = left
	}
	r.Preemptions++
	e.Preemptions++
	e.waiting = slices.Insert(e.waiting, 0, r)
}

// admitWaiting starts requests in order of arrival until slots, budget or
// blocks run out. A request starts only if all its known tokens would fit.
func (e *Engine) admitWaiting(w *Work, now time.Duration) {
	for len(e.waiting) > 0 && len(e.running) < e.settings.MaxSequences && w.computed() < e.settings.MaxBatchedTokens {
		r := e.waiting[0]
		// The last token is always computed: its logits give the next one.
		spans := r.Spans
		if n := len(spans); n > 0 && spans[n-1].To*e.settings.BlockSize >= r.length() {
			spans = spans[:n-1]
		}
		hits := e.gpu.match(spans)
		if !e.gpu.fits(hits, e.blocksFor(r.length())) {
			return
		}
		e.gpu.share(&r.lease, hits)
		e.gpu.reclaim(&r.lease, r.remains)
		e.restore(r, spans, w, now)
		if r.scheduled = e.chunk(r, w); e.settings.IsSimplified {
			e.reserve(r, r.length())
		} else {
			e.reserve(r, r.computed+r.scheduled)
		}
		e.assign(r, w)
		e.waiting = e.waiting[1:]
		e.running = append(e.running, r)
	}
}

// restore settles how many tokens of r, whose lease has only its hits so far, need no computing.
func (e *Engine) restore(r *Request, spans []Span, w *Work, now time.Duration) {
	if r.stage == handedOver {
		r.stage, r.computed = received, r.PromptTokens-1
		r.AdmittedAt += now - r.requeuedAt
		return
	}
	onGPU, loaded := r.lease.blocks*e.settings.BlockSize, 0
	if e.Tier != nil {
		loaded = e.Tier.Retrieve(spans, r.length(), onGPU)
	}
	r.computed = onGPU + loaded
	w.Loaded += loaded
	if r.stage == unstarted {
		r.stage, r.AdmittedAt, r.GPUHits, r.TierHits = started, now, onGPU, loaded
		e.batch.Started = append(e.batch.Started, r)
	}
}

// assign puts r's scheduled tokens in the step. As in vLLM, their blocks can be hit by the rest of the same step.
func (e *Engine) assign(r *Request, w *Work) {
	w.Context += r.meanContext()
	if r.accepted = 0; !r.isDecoding() {
		w.Prefill += r.scheduled
		w.Attended += r.scheduled * (r.computed + r.scheduled/2)
	} else if w.Decoding++; e.settings.DraftTokens > 0 && r.Generated > 0 {
		e.speculate(r, w)
	}
	if e.settings.PrefixCaching && r.lease.offered < len(r.Spans) {
		e.gpu.publish(&r.lease, r.Spans, (r.computed+r.scheduled)/e.settings.BlockSize)
	}
}

// repeatDecode returns how often a step of one token a request can be repeated,
// up to limit. It stops where a request ends or blocks could run out; until
// then nothing is freed, so no waiting request can be admitted.
func (e *Engine) repeatDecode(limit int) int {
	if len(e.waiting) > 0 && e.gpu.hidesDuplicate(e.waiting[0].Spans) {
		return 1 // A copy that is in use would take no free blocks.
	}
	steps := min(limit, 1+e.gpu.free/len(e.running)*e.settings.BlockSize)
	for _, r := range e.running {
		steps = min(steps, r.OutputTokens-r.Generated)
	}
	return steps
}

// Complete ends the batch under way and returns it. The result is valid until
// the next call to Schedule.
func (e *Engine) Complete(now time.Duration) *Batch {
	b := &e.batch
	if b.Steps > 1 {
		for _, r := range e.running {
			e.reserve(r, r.computed+b.Steps)
		}
	}
	e.fullest = max(e.fullest, e.gpu.usage())
	b.Outputs, b.prefilled = b.Outputs[:0], b.prefilled[:0]
	firstStepEnd := now - time.Duration(b.Steps-1)*b.StepTime
	stillRunning := e.running[:0]
	for _, r := range e.running {
		r.computed += r.scheduled * b.Steps
		switch {
		case r.computed < r.length():
		case e.onlyPrefills:
			e.handOver(r)
			continue
		default:
			if r.Generated == 0 {
				r.FirstTokenAt = now
				e.writeThrough(r)
			}
			b.Outputs = append(b.Outputs, Output{r, firstStepEnd - r.LastTokenAt})
			r.Generated += b.Steps + r.accepted
			r.computed += r.accepted
			r.LastTokenAt = now
		}
		if r.IsFinished() {
			e.release(r)
		} else {
			stillRunning = append(stillRunning, r)
		}
	}
	e.running = stillRunning
	return b
}

// handOver ends a prefill engine's work on r.
func (e *Engine) handOver(r *Request) {
	e.writeThrough(r)
	e.release(r)
	r.stage, r.remains = handedOver, remains{}
	e.batch.prefilled = append(e.batch.prefilled, r)
}

// writeThrough copies r's computed prompt to the second tier.
func (e *Engine) writeThrough(r *Request) {
	if e.Tier != nil && !r.SkipsTier {
		e.Tier.Store(r.Spans, r.PromptTokens)
	}
}

// speculate adds a draft for r to the step, and settles how many of its tokens r
// will keep. Drafts take time, but nothing of the token budget.
func (e *Engine) speculate(r *Request, w *Work) {
	s := &e.settings
	most := min(s.DraftTokens, r.OutputTokens-r.Generated-1)
	for r.accepted < most && e.drafts.Float64() < s.Acceptance && e.reserve(r, r.length()+r.accepted+1) {
		r.accepted++
	}
	w.Drafted += s.DraftTokens
	e.Drafts++
	e.AcceptedTokens += r.accepted
}
