package diagnose

import (
	"cmp"
	"fmt"
	"math"

	"gpubooster/internal/catalog"
)

const idPrefillBudgetSmall = "prefill_budget_small"

// prefillBudgetSmall finds prefills that take many short steps. A step's length
// shows in the token gaps of the requests that decode beside it.
func prefillBudgetSmall(s *scene) *lead {
	st := s.slow
	prefill, step := st.prefillTime(), st.quantile(catalog.ITL, 0.999).Upper
	steps, set := prefill/step, s.number(flagTokenBudget)
	isChunked := steps >= 3 && st.mean(catalog.RunningRequests) >= 1 && st.computedLength() > max(set, 1024)
	if !s.suffers(slowStart) || s.suffers(slowTokens) || !isChunked || prefill < s.target(catalog.TTFT, catalog.PrefillTime)/2 {
		return nil
	}
	// Without the flag, the steps bound the budget from above.
	proposed := max(powerOfTwo(4*cmp.Or(set, st.computedLength()/steps)), 2048)
	return s.blame(Finding{
		ID: idPrefillBudgetSmall, Title: "Prompts are cut into many small steps",
		Evidence: fmt.Sprintf("Prefill took %s for %s uncached tokens on average, while 99.9%% of token gaps were at most %s: %s steps or more for a prompt.",
			seconds(prefill), whole(st.computedLength()), seconds(step), whole(math.Floor(steps))),
		Change:   s.change(flagTokenBudget, plain(proposed)),
		Advice:   "Let a step take more prompt tokens, so that a prompt pays the fixed cost of a step less often.",
		TradeOff: "Longer token gaps for the requests that decode while a prompt is computed.",
		Confirm:  "Mean prefill time falls, and ITL still meets its objective.",
	}, st, slowStart)
}
