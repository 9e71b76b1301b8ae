package diagnose

import (
	"cmp"
	"fmt"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

const idLongPromptsBlock = "long_prompts_block"

// longPromptsBlock finds more late first tokens than there are long prompts, so
// that short requests must have waited behind them.
func longPromptsBlock(s *scene) *lead {
	st, lengths := s.slow, s.slow.Histograms[catalog.PromptLength]
	if s.worse() != slowStart || s.number(flagLongPrefill) > 0 || lengths.Count < enoughRequests || st.Histograms[catalog.TTFT].Count == 0 {
		return nil
	}
	threshold := min(2048, powerOfTwo(cmp.Or(s.number(flagTokenBudget), math.Inf(1))/4))
	usual := st.quantile(catalog.PromptLength, 0.5)
	cutoff := max(5*usual.Upper, 5000)
	if usual.IsOpen() {
		return nil
	}
	long, late := figure.Percentile(catalog.PromptLength, 50).Events(&st.Tally, cutoff).Share(), figure.Percentile(catalog.TTFT, 50).Events(&st.Tally, s.target(catalog.TTFT)).Share().Lower
	// The long prompts must hold a fair part of all tokens, and most requests still be on time.
	if long.Lower*cutoff < st.promptLength()/20 || !(late >= 2*long.Upper && late <= 0.75) {
		return nil
	}
	return s.blame(Finding{
		ID: idLongPromptsBlock, Title: "Short requests wait behind very long prompts",
		Evidence: fmt.Sprintf("The median prompt had %s tokens and only %s had over %s, yet %s of first tokens or more were late.",
			report.Bounded(usual, catalog.Tokens), report.Bounded(long, catalog.Ratio), whole(cutoff), percent(late)),
		Change:   s.change(flagLongPrefill, plain(threshold)),
		Advice:   "Keep one prompt from taking a whole step, or send long prompts to replicas of their own.",
		TradeOff: "Long prompts get their first token later.",
		Confirm:  "The share of late first tokens falls to about the share of long prompts.",
	}, st, slowStart)
}
