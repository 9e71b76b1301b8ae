package sim

import "time"

// vLLM's bucket edges.
var (
	ttftEdges      = []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	tokenGapEdges  = []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	phaseEdges     = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	iterationEdges = []float64{1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}
	httpEdges      = []float64{0.1, 0.5, 1}
)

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
func (m *metrics) recordLookup(r *request) {
	if m.config.EnablePrefixCaching {
		m.gpuQueries += r.promptTokens
		m.gpuHits += r.gpuHitTokens
	}
	if m.config.KVOffloadingSize > 0 || m.config.LMCache.isOn() {
		m.externalQueries += r.promptTokens - r.gpuHitTokens
		m.externalHits += r.externalHitTokens
	}
}

// recordBatch counts a completed batch. vLLM learns of work from its outputs
// alone, so a chunked prompt lands whole in the step that gives its first token.
func (m *metrics) recordBatch(b *batch) {
	if len(b.outputs) == 0 {
		return
	}
	stepTokens := len(b.outputs)
	regularGaps := len(b.outputs) * (b.steps - 1)
	for _, o := range b.outputs {
		switch {
		case o.generated == 1:
			stepTokens += o.promptTokens - o.cachedTokens()
			m.recordFirstToken(o.request)
		case o.gap == b.stepTime:
			regularGaps++
		default:
			m.itl.observe(o.gap.Seconds())
		}
		m.generatedTokens += o.accepted
		stepTokens += o.accepted
		if o.finished() {
			m.recordFinish(o.request)
		}
	}
	m.generatedTokens += len(b.outputs) * b.steps
	m.itl.observeN(b.stepTime.Seconds(), regularGaps)
	m.iterationTokens.observeN(float64(stepTokens), b.steps)
}

func (m *metrics) recordFirstToken(r *request) {
	m.computedTokens += r.promptTokens - r.cachedTokens()
	m.gpuHitTokens += r.gpuHitTokens
	m.externalHitTokens += r.externalHitTokens
	m.ttft.observe((r.firstTokenAt - r.arrivedAt).Seconds())
}

// recordFinish counts all that vLLM records only at a request's end. Time spent
// preempted belongs to the phase that it interrupted, not to queue time.
func (m *metrics) recordFinish(r *request) {
	decode := (r.lastTokenAt - r.firstTokenAt).Seconds()
	m.finished[r.reason]++
	m.e2e.observe((r.lastTokenAt - r.arrivedAt).Seconds())
	m.queue.observe((r.admittedAt - r.queuedAt).Seconds())
	m.prefill.observe((r.firstTokenAt - r.admittedAt).Seconds())
	m.decode.observe(decode)
	m.inference.observe((r.lastTokenAt - r.admittedAt).Seconds())
	m.tpot.observe(decode / float64(max(1, r.generated-1)))
	m.promptSize.observe(float64(r.promptTokens))
	m.computedSize.observe(float64(r.promptTokens - r.cachedTokens()))
	m.outputSize.observe(float64(r.generated))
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
