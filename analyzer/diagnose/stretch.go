package diagnose

import (
	"cmp"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A stretch is some of a case's steps, which need not be consecutive, and their sum.
type stretch struct {
	tally.Tally
	steps []int
	spans timespan.Spans
}

// pick returns the case's steps whose index keep accepts.
func (s *scene) pick(keep func(step int) bool) *stretch {
	var (
		st    stretch
		spans []timespan.Span
	)
	for i := s.First; i < s.End; i++ {
		if keep(i) {
			st.Add(s.Group.Steps[i])
			st.steps, spans = append(st.steps, i), append(spans, s.M.Grid.At(i))
		}
	}
	st.spans = timespan.Join(spans, 0)
	return &st
}

// where returns the case's steps whose tally keep accepts.
func (s *scene) where(keep func(*tally.Tally) bool) *stretch {
	return s.pick(func(i int) bool { return keep(&s.Group.Steps[i]) })
}

// during returns the case's steps that overlap any of spans.
func (s *scene) during(spans timespan.Spans) *stretch {
	return s.pick(func(i int) bool { return spans.Inside(s.M.Grid.At(i)).Duration() > 0 })
}

// The readings below are NaN where the data lacks them, so that any condition
// on them is false.

// meanOf returns a gauge's mean on one engine, or the mean sample of a histogram.
func meanOf(t *tally.Tally, signal *catalog.Signal) float64 {
	if signal.IsGauge() {
		return t.Gauges[signal].Mean()
	}
	if mean, err := figure.Mean(signal).OfTally(t); err == nil {
		return mean.Value
	}
	return math.NaN()
}

func (st *stretch) mean(signal *catalog.Signal) float64 { return meanOf(&st.Tally, signal) }

func (st *stretch) quantile(signal *catalog.Signal, q float64) figure.Estimate {
	if value, err := figure.Percentile(signal, 100*q).OfTally(&st.Tally); err == nil {
		return value
	}
	return figure.Exactly(math.NaN())
}

// requests counts prompts: at their first token where that is known, as their tokens are.
func (st *stretch) requests() float64 {
	return cmp.Or(st.Histograms[catalog.TTFT].Count, st.Counters[catalog.Requests], math.NaN())
}

// promptLength returns the mean tokens of a prompt.
func (st *stretch) promptLength() float64 { return st.Counters[catalog.PromptTokens] / st.requests() }

func (st *stretch) replyLength() float64 { return st.Counters[catalog.OutputTokens] / st.requests() }

// reuse returns the hit ratios, unless their counters cannot be trusted.
func (st *stretch) reuse() (figure.Reuse, bool) {
	r, ok := figure.ReuseOf(&st.Tally)
	return r, ok && !r.Recounted && r.Tokens > 0 && st.requests() >= enoughRequests
}

// computedLength returns the least that the mean prompt had to have computed.
func (st *stretch) computedLength() float64 {
	if r, ok := figure.ReuseOf(&st.Tally); ok {
		return st.promptLength() * (1 - r.Hit.Upper)
	}
	return st.promptLength()
}

// prefillTime returns the mean, or for an engine without it the part of TTFT that is not queue time.
func (st *stretch) prefillTime() float64 {
	if st.Has(catalog.PrefillTime) {
		return st.mean(catalog.PrefillTime)
	}
	return st.mean(catalog.TTFT) - st.queueTime()
}

// queueTime returns the part of the mean time to a first token that went into the queue. vLLM records it only
// when a request ends, so it lags behind a queue that grows. The number waiting does not lag, and gives the
// time by Little's law, though with that of requests that still wait.
func (st *stretch) queueTime() float64 {
	queue, atMost := st.mean(catalog.QueueTime), st.mean(catalog.TTFT)
	if byLength := st.Gauges[catalog.WaitingRequests].Integral / st.requests(); byLength > queue {
		queue = byLength
	}
	if prefill := st.mean(catalog.PrefillTime); prefill > 0 {
		atMost -= prefill
	}
	return min(queue, max(atMost, 0))
}

// isQueueing reports whether waiting for a turn is most of the wait for a first token.
func (st *stretch) isQueueing() bool {
	if st.Histograms[catalog.QueueTime].Summed > 0 && st.Histograms[catalog.TTFT].Summed > 0 {
		return st.queueTime() >= st.mean(catalog.TTFT)/2
	}
	return queueOf(&st.Tally).Mean() >= 1
}

func hasQueue(t *tally.Tally) bool { return queueOf(t).Max >= 1 }

func kvOf(t *tally.Tally) float64 { return t.Gauges[catalog.KVUsage].Max }
