package diagnose

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

const idSlowDecode = "slow_decode"

// slowDecode finds tokens that are slow even with few requests and no queue.
func slowDecode(s *scene) *lead {
	st := s.slow
	usual := st.quantile(catalog.ITL, 0.5)
	missesGaps := slices.ContainsFunc(s.missed, func(o slo.Objective) bool { return o.Figure.Signal == catalog.ITL })
	isEven := !missesGaps || usual.Upper > s.target(catalog.ITL)
	isLoaded := s.batchSlowsTokens() || st.mean(catalog.WaitingRequests) >= 1
	isAlwaysSlow := usual.Upper > 0 && isEven
	if !s.suffers(slowTokens) || isLoaded || !isAlwaysSlow {
		return nil
	}
	f := Finding{
		ID: idSlowDecode, Title: "Tokens are slow even at low load",
		Evidence: "The median token gap was " + report.Bounded(usual, catalog.Seconds) + "." + describeLoad(st) + s.describeGaps(),
		Confirm:  "The time per output token falls for a single request.",
	}
	const checkEager = "First make sure that " + flagEager + " is not set."
	switch {
	case s.known[flagEager] == "on":
		f.Change = s.change(flagEager, "off")
		f.Advice, f.TradeOff = "Let the engine use CUDA graphs.", "A slower start, and some GPU memory for the graphs."
	case missesGaps || st.Has(catalog.DraftTokens): // Speculation gives more tokens a step, but no shorter gaps.
		f.Change = s.moreGPUs()
		f.Advice = "At this load a step is spent reading the weights. Spread them over more GPUs, or quantize them." + s.onVLLM(checkEager)
		f.TradeOff = "More GPUs for each replica, or lower precision."
	default:
		f.Change = s.change(flagSpeculation, `{"method":"ngram_gpu","num_speculative_tokens":3,"prompt_lookup_max":4}`)
		f.Advice = "At this load a step is spent reading the weights, so speculative decoding can add tokens cheaply. Prefer a draft model where there is one." + s.onVLLM(checkEager)
		f.TradeOff = "It gains only as far as drafts are accepted, and can hurt at high load."
	}
	return s.blame(f, st, slowTokens)
}
