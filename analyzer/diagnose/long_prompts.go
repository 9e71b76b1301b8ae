package diagnose

import (
	"fmt"
	"math"

	"gpubooster/internal/catalog"
)

const idLongPrompts = "prompts_too_long"

// longPrompts finds late first tokens whose time went into computing their own prompts, and not into a queue.
func longPrompts(s *scene) *lead {
	const shortPrompt = 1000 // No GPU needs long for one.
	st, limit := s.slow, s.target(catalog.TTFT, catalog.PrefillTime)
	prefill, longest := st.prefillTime(), st.quantile(catalog.PrefillTime, 0.95).Lower
	if math.IsNaN(prefill) {
		prefill = st.mean(catalog.TTFT)
	}
	// Prompts differ in length, so the slowest twentieth take twice the mean or more.
	exceedsTarget := prefill > limit/2 || longest >= limit
	isLateWithoutQueue := s.suffers(slowStart) && s.worse() == slowStart && !st.isQueueing()
	if areLong := st.computedLength() >= shortPrompt; !isLateWithoutQueue || !exceedsTarget || !areLong {
		return nil
	}
	return s.blame(Finding{
		ID: idLongPrompts, Title: "The prompts are too long for the target on the first token",
		Evidence: fmt.Sprintf("Prefill took %s on average, for %s uncached tokens, and little time went into a queue.%s", seconds(prefill), whole(st.computedLength()), describeFirstToken(st)),
		Advice: "More replicas do not help. Set a target that fits these prompts, which booster-analyze init does. " +
			"To shorten prefill itself, put repeated text first so that it is cached, shorten the prompts, or give each replica more GPUs.",
		Confirm: "One such prompt takes as long on an idle server.",
	}, st, slowStart)
}
