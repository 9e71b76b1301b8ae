package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idPrefillCrowdsDecode = "prefill_crowds_decode"

// prefillCrowdsDecode finds token gaps that are mostly short, with a tail as long
// as a prefill.
func prefillCrowdsDecode(s *scene) *lead {
	const smallestBudget = 512
	st := s.slow
	usual, tail, limit := st.quantile(catalog.ITL, 0.5), st.quantile(catalog.ITL, 0.99), s.target(catalog.ITL)
	isSpiky := usual.Upper < limit && tail.Lower >= max(2*usual.Upper, limit) && st.computedLength() >= 2*smallestBudget && st.prefillTime() > limit
	if s.worse() != slowTokens || s.isSaturated() || !isSpiky {
		return nil
	}
	// A step may hold what the engine computes in the time that the objective leaves.
	fits := max(powerOfTwo((limit-usual.Upper)*st.computedLength()/st.prefillTime()), smallestBudget, s.number(flagMaxSeqs))
	if set := s.number(flagTokenBudget); set > 0 && set <= fits {
		return nil
	}
	return s.blame(Finding{
		ID: idPrefillCrowdsDecode, Title: "Long prefills interrupt decoding",
		Evidence: fmt.Sprintf("The median token gap was %s, but p99 was %s. Prefill took %s for %s uncached tokens on average.",
			report.Bounded(usual, catalog.Seconds), report.Bounded(tail, catalog.Seconds), seconds(st.prefillTime()), whole(st.computedLength())),
		Change:   s.change(flagTokenBudget, plain(fits)),
		Advice:   "Compute prompts in smaller pieces, so that each step stays short." + s.onVLLM("The value must not be below "+flagMaxSeqs+"."),
		TradeOff: "A later first token for long prompts.",
		Confirm:  "ITL p99 comes near the median, and TTFT still meets its objective.",
	}, st, slowTokens)
}
