package diagnose

import (
	"cmp"
	"fmt"
	"math"

	"gpubooster/internal/catalog"
)

const idPrefillBudgetSmall = "prefill_budget_small"

// queueBehindBudget finds a queue that has free slots and blocks, behind a token budget so small that a
// full step is well under the ITL target. It needs no latency if the budget is known, as in a log.
func queueBehindBudget(s *scene) *lead {
	waited, st := s.bottleneck(stepTime), s.slow
	if waited == nil || !s.queueDelays() || s.suffers(slowTokens) || queueOf(&st.Tally).Mean() < 1 {
		return nil
	}
	tokenRate, budget := s.computedTokens(st)/st.engineSeconds(), s.number(flagTokenBudget)
	if budget == 0 && s.fillsBudget(st) {
		budget = tokenRate * st.mean(catalog.ITL)
	}
	// Part of a step's time is fixed, so one with more tokens takes at most as much longer.
	fits := roundBudget(min(gapMargin*s.target(catalog.ITL, catalog.TPOT)*tokenRate, max(4*budget, lowestDefaultBudget)))
	const worthARestart = 1.25
	if isSmall := budget > 0 && budget < lowestDefaultBudget; !isSmall || !(fits >= worthARestart*budget) {
		return nil
	}
	return s.blameWaits(s.largerBudget(fits, fmt.Sprintf(
		"Requests waited while slots and KV blocks were free. An engine computed %s tokens a second, in steps of about %s tokens and %s.%s",
		whole(tokenRate), whole(budget), seconds(budget/tokenRate), describeLoad(st))), waited)
}

// prefillBudgetSmall finds prefills that take many short steps. A step's length
// shows in the token gaps of the requests that decode beside it.
func prefillBudgetSmall(s *scene) *lead {
	st, set := s.slow, s.number(flagTokenBudget)
	prefill := st.prefillTime()
	isChunked := st.isChunked() && st.mean(catalog.RunningRequests) >= 1 && st.computedLength() > max(set, 1024)
	if !s.suffers(slowStart) || s.suffers(slowTokens) || !isChunked || prefill < s.target(catalog.TTFT, catalog.PrefillTime)/2 {
		return nil
	}
	if s.fillsBudget(st) && s.target(catalog.ITL, catalog.TPOT) < noTarget {
		return nil // Every gap would grow, and not a few. Whether there is room for that is queueBehindBudget's to say.
	}
	// Without the flag, the steps bound the budget from above.
	steps := prefill / st.longestStep()
	proposed := max(powerOfTwo(4*cmp.Or(set, st.computedLength()/steps)), lowestDefaultBudget)
	return s.blame(s.largerBudget(proposed, fmt.Sprintf(
		"Prefill took %s for %s uncached tokens on average, while 99.9%% of token gaps were at most %s: %s steps or more for a prompt.",
		seconds(prefill), whole(st.computedLength()), seconds(st.longestStep()), whole(math.Floor(steps)))), st, slowStart)
}

func (s *scene) largerBudget(proposed float64, evidence string) Finding {
	return Finding{
		ID: idPrefillBudgetSmall, Title: "Prompts are cut into many small steps", Evidence: evidence,
		Change:   s.change(flagTokenBudget, plain(proposed)),
		Advice:   "Let a step take more prompt tokens, so that a prompt pays the fixed cost of a step less often.",
		TradeOff: "Longer token gaps for the requests that decode while a prompt is computed.",
		Confirm:  "First tokens come sooner, and ITL still meets its objective.",
	}
}
