package sim

import (
	"time"

	"gpubooster/internal/perfmodel"
)

// vLLM's bucket edges.
var (
	ttftEdges      = []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	tokenGapEdges  = []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	phaseEdges     = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	iterationEdges = []float64{1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}
	httpEdges      = []float64{0.1, 0.5, 1}
)

// finishReason is why a reply ended, as vLLM spells it.
type finishReason string

const (
	finishStop   finishReason = "stop"
	finishLength finishReason = "length"
)

func reasonOf(r *perfmodel.Request) finishReason {
	if r.IsCutShort {
		return finishLength
	}
	return finishStop
}

// sizeEdges returns 1, 2, 5, 10, 20, 50 and so on, up to limit.
func sizeEdges(limit int) []float64 {
	var edges []float64
	for scale := 1.0; ; scale *= 10 {
		for _, digit := range []float64{1, 2, 5} {
			if digit*scale > float64(limit) {
				return edges
			}
			edges = append(edges, digit*scale)
		}
	}
}

// metrics counts what an engine does by vLLM's rules of when and what to count.
type metrics struct {
	config  Config
	started time.Time

	running, waiting int
	kvUsage          float64

	preemptions                   int
	gpuQueries, gpuHits           int // Tokens, at admission.
	externalQueries, externalHits int
	// Prompt tokens by source, at the first token.
	computedTokens, gpuHitTokens, externalHitTokens int
	generatedTokens                                 int
	finished                                        map[finishReason]int
	drafts, acceptedTokens                          int

	lmcache *lmcache // Nil without LMCache.

	ttft, itl, tpot, e2e                 *histogram
	queue, prefill, decode, inference    *histogram
	promptSize, computedSize, outputSize *histogram
	iterationTokens                      *histogram

	responses     map[response]int
	responseTimes map[route]*histogram
}

// A route and a response are the label sets of the HTTP metrics.
type (
	route    struct{ handler, method string }
	response struct {
		route
		class int // The first digit of the status.
	}
)

func newMetrics(c Config, started time.Time) *metrics {
	sizes := sizeEdges(c.MaxModelLen)
	return &metrics{
		config:          c,
		started:         started,
		finished:        map[finishReason]int{},
		ttft:            newHistogram(ttftEdges),
		itl:             newHistogram(tokenGapEdges),
		tpot:            newHistogram(tokenGapEdges),
		e2e:             newHistogram(phaseEdges),
		queue:           newHistogram(phaseEdges),
		prefill:         newHistogram(phaseEdges),
		decode:          newHistogram(phaseEdges),
		inference:       newHistogram(phaseEdges),
		promptSize:      newHistogram(sizes),
		computedSize:    newHistogram(sizes),
		outputSize:      newHistogram(sizes),
		iterationTokens: newHistogram(iterationEdges),
		responses:       map[response]int{},
		responseTimes:   map[route]*histogram{},
	}
}

// recordLookup counts r's cache lookups, once, when it is first admitted. The
// external tier is asked only for what the GPU lacks.
func (m *metrics) recordLookup(r *perfmodel.Request) {
	if m.config.EnablePrefixCaching {
		m.gpuQueries += r.PromptTokens
		m.gpuHits += r.GPUHits
	}
	if m.config.KVOffloadingSize > 0 || m.config.LMCache.isOn() {
		m.externalQueries += r.PromptTokens - r.GPUHits
		m.externalHits += r.TierHits
	}
}

// recordBatch counts a completed batch. vLLM learns of work from its outputs
// alone, so a chunked prompt lands whole in the step that gives its first token.
func (m *metrics) recordBatch(b *perfmodel.Batch) {
	if len(b.Outputs) == 0 {
		return
	}
	stepTokens := len(b.Outputs)
	regularGaps := len(b.Outputs) * (b.Steps - 1)
	for _, o := range b.Outputs {
		switch {
		case o.Generated == 1:
			stepTokens += o.PromptTokens - o.CachedTokens()
			m.recordFirstToken(o.Request)
		case o.Gap == b.StepTime:
			regularGaps++
		default:
			m.itl.observe(o.Gap.Seconds())
		}
		m.generatedTokens += o.Accepted()
		stepTokens += o.Accepted()
		if o.IsFinished() {
			m.recordFinish(o.Request)
		}
	}
	m.generatedTokens += len(b.Outputs) * b.Steps
	m.itl.observeN(b.StepTime.Seconds(), regularGaps)
	m.iterationTokens.observeN(float64(stepTokens), b.Steps)
}

func (m *metrics) recordFirstToken(r *perfmodel.Request) {
	m.computedTokens += r.PromptTokens - r.CachedTokens()
	m.gpuHitTokens += r.GPUHits
	m.externalHitTokens += r.TierHits
	m.ttft.observe((r.FirstTokenAt - r.ArrivedAt).Seconds())
}

// recordFinish counts all that vLLM records only at a request's end. Time spent
// preempted belongs to the phase that it interrupted, not to queue time.
func (m *metrics) recordFinish(r *perfmodel.Request) {
	decode := (r.LastTokenAt - r.FirstTokenAt).Seconds()
	m.finished[reasonOf(r)]++
	m.e2e.observe((r.LastTokenAt - r.ArrivedAt).Seconds())
	m.queue.observe((r.AdmittedAt - r.QueuedAt).Seconds())
	m.prefill.observe((r.FirstTokenAt - r.AdmittedAt).Seconds())
	m.decode.observe(decode)
	m.inference.observe((r.LastTokenAt - r.AdmittedAt).Seconds())
	m.tpot.observe(decode / float64(max(1, r.Generated-1)))
	m.promptSize.observe(float64(r.PromptTokens))
	m.computedSize.observe(float64(r.PromptTokens - r.CachedTokens()))
	m.outputSize.observe(float64(r.Generated))
}

// recordResponse counts an HTTP response when it has ended.
func (m *metrics) recordResponse(rt route, status int, took time.Duration) {
	m.responses[response{rt, status / 100}]++
	h := m.responseTimes[rt]
	if h == nil {
		h = newHistogram(httpEdges)
		m.responseTimes[rt] = h
	}
	h.observe(took.Seconds())
}
