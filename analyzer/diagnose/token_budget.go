package diagnose

import (
	"cmp"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

const (
	// lowestDefaultBudget is vLLM's. With more tokens than that, a step's time is nearly all arithmetic.
	lowestDefaultBudget = 2048
	// gapMargin is the share of the ITL target that a proposal aims at, since batches vary in size.
	gapMargin = 0.9
)

// engineSeconds returns the length of a stretch, summed over its engines.
func (st *stretch) engineSeconds() float64 {
	return cmp.Or(st.Gauges[catalog.RunningRequests].Seconds, math.NaN())
}

// promptRate returns the prompts that an engine took in each second.
func (st *stretch) promptRate() float64 { return st.requests() / st.engineSeconds() }

// computedTokens returns the prompt and output tokens that counted against the steps' budget.
func (s *scene) computedTokens(st *stretch) float64 {
	prompts := st.Counters[catalog.PromptTokens]
	if r, ok := figure.ReuseOf(&st.Tally); ok {
		prompts *= 1 - r.Hit.Upper
	} else if hits := st.hits(); hits > 0 && !s.M.OmitsCachedPrompts {
		prompts *= 1 - hits
	}
	return prompts + st.Counters[catalog.OutputTokens]
}

// longestStep bounds nearly all steps by the token gaps of the requests that decoded in them.
func (st *stretch) longestStep() float64 { return st.quantile(catalog.ITL, 0.999).Upper }

// isChunked reports whether the mean prompt took several steps.
func (st *stretch) isChunked() bool {
	const several = 3
	return st.prefillTime() >= several*st.longestStep()
}

// fillsBudget reports whether nearly every step had as many tokens as it may.
func (s *scene) fillsBudget(st *stretch) bool {
	const nearly = 0.8
	budget := s.number(flagTokenBudget)
	if budget == 0 {
		// A prompt is cut only where the budget ends, so steps are full for as long as one that is cut is under way.
		return st.isChunked() && st.promptRate()*st.prefillTime() >= nearly
	}
	// In a full step one request computes its prompt, and each of the others gets a token.
	steps := st.Counters[catalog.OutputTokens] / (st.mean(catalog.RunningRequests) - 1)
	return s.computedTokens(st)/steps >= nearly*budget
}

// roundBudget rounds down to a multiple of 16, as the batch sizes that vLLM captures are.
func roundBudget(tokens float64) float64 {
	const multiple = 16
	return multiple * math.Floor(tokens/multiple)
}
