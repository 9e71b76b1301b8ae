package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idPrefillCrowdsDecode = "prefill_crowds_decode"

// prefillCrowdsDecode finds token gaps that are mostly short, with a tail as long as a prefill.
// It proposes the budget at which a full step meets the ITL target.
func prefillCrowdsDecode(s *scene) *lead {
	// So few tokens are computed while the weights are read, so they cannot be what makes a step long.
	const fewestTokens = 64
	st, limit := s.slow, s.target(catalog.ITL)
	usual, tail := st.quantile(catalog.ITL, 0.5), st.quantile(catalog.ITL, 0.99)
	isSpiky := usual.Upper <= limit && tail.Lower >= max(2*usual.Lower, limit)
	if s.worse() != slowTokens || s.isSaturated() || !isSpiky {
		return nil
	}
	aim := gapMargin * limit
	decoding, perToken := st.stepCosts()
	room := (aim - decoding) / perToken
	// Smaller pieces spread the same work more evenly, so they cannot cure a mean gap that is too long.
	canCure := decoding > 0 && st.mean(catalog.ITL) < aim && room >= fewestTokens && room < st.computedLength()
	fits, set := roundBudget(room+st.mean(catalog.RunningRequests)), s.number(flagTokenBudget)
	if !canCure || set > 0 && set <= fits {
		return nil
	}
	f := Finding{
		ID: idPrefillCrowdsDecode, Title: "Prefills interrupt decoding",
		Evidence: fmt.Sprintf("The median token gap was %s, but p99 was %s. A step took about %s for decoding, and %s more for a prompt of %s uncached tokens.",
			report.Bounded(usual, catalog.Seconds), report.Bounded(tail, catalog.Seconds),
			seconds(decoding), seconds(perToken*st.computedLength()), whole(st.computedLength())),
		Change:   s.change(flagTokenBudget, plain(fits)),
		Advice:   "Compute prompts in smaller pieces, so that each step stays short." + s.onVLLM("The value must not be below "+flagMaxSeqs+"."),
		TradeOff: "A later first token for long prompts.",
		Confirm:  "ITL meets its objective, and TTFT still does.",
	}
	if slots := s.number(flagMaxSeqs); slots > fits {
		// vLLM would not start with that change alone.
		f.Advice = fmt.Sprintf("Compute prompts in smaller pieces: lower both %s and %s to %s, as the first must not be below the second.", flagTokenBudget, flagMaxSeqs, plain(fits))
		if f.Change.Proposed = plain(slots); set > 0 && set <= slots {
			f.Change = s.change(flagMaxSeqs, plain(fits))
		}
	}
	return s.blame(f, st, slowTokens)
}

// stepCosts estimates from exact means the time of a step without prompts, and what a prompt token adds to it.
// The step that computes a prompt is a mean step plus that prompt's own cost, and decoding has the time that prompts leave.
func (st *stretch) stepCosts() (decoding, perToken float64) {
	gap, withPrompt := st.mean(catalog.ITL), st.prefillTime()
	// Asynchronous scheduling counts the step before as prefill too. The longest gaps show the step itself.
	if longest := st.quantile(catalog.ITL, 0.99).Upper; withPrompt <= longest+gap {
		withPrompt = min(withPrompt, longest)
	}
	perPrompt := withPrompt - gap
	return gap * (1 - st.promptRate()*perPrompt), perPrompt / st.computedLength()
}
