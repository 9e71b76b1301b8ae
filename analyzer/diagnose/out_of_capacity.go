package diagnose

import (
	"fmt"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idOutOfCapacity = "out_of_capacity"

// outOfCapacity finds a queue, or slow steps of many requests, that no setting explains.
func outOfCapacity(s *scene) *lead {
	if !s.isSaturated() && (!s.suffers(slowTokens) || !s.batchSlowsTokens()) {
		return nil
	}
	f := Finding{
		ID: idOutOfCapacity, Title: "Demand exceeded what the replicas can serve",
		Evidence: fmt.Sprintf("The engines took in %s and put out %s.%s",
			s.slow.describeRate(catalog.PromptTokens), s.slow.describeRate(catalog.OutputTokens), describeLoad(s.slow)+s.describeGaps()),
		Advice: "Add replicas, or limit what is let in. Half as many again is a first step, since the metrics do not show how much demand went unserved." +
			s.onVLLM("On one host, --data-parallel-size does the same."),
		TradeOff: "More GPUs, and prefix caches that are split over more replicas.",
		Confirm:  "At the same demand the queue stays empty and the objectives are met.",
	}
	if n := float64(s.replicas(s.slow)); n > 0 {
		f.Change = &Change{Setting: keyReplicas, Current: plain(n), Proposed: plain(math.Ceil(1.5 * n))}
	}
	return s.blame(f, s.slow, slowness)
}

// isSaturated reports whether a standing queue made first tokens late.
func (s *scene) isSaturated() bool {
	// A few requests wait behind any long prompt. A queue of several shows more work than the steps can do.
	const several = 4
	return s.standing != nil || s.queueDelays() && queueOf(&s.slow.Tally).Mean() >= several
}

func (st *stretch) describeRate(tokens *catalog.Signal) string {
	return report.Quantity(st.Counters[tokens]/st.spans.Duration().Seconds(), catalog.TokensPerSecond)
}
