package diagnose

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
)

const idPrefixCachingOff = "prefix_caching_off"

// prefixCachingOff finds an engine that says its prefix cache is off, or looks nothing up.
func prefixCachingOff(s *scene) *lead {
	st := s.all
	neverLooks := st.Has(catalog.PrefixLookups) && st.Counters[catalog.PrefixLookups] == 0 && s.known[flagPrefixCaching] != "on"
	isOff := s.known[flagPrefixCaching] == engine.Off || neverLooks && st.requests() >= enoughRequests
	if !isOff || st.Counters[catalog.PrefixHits] > 0 || s.writesNoText() {
		return nil
	}
	f := Finding{
		ID: idPrefixCachingOff, Title: "Prefix caching is off",
		Evidence: "None of " + whole(st.Counters[catalog.PromptTokens]) + " prompt tokens was looked up in the GPU's cache.",
		Change:   &Change{Setting: flagPrefixCaching, Current: "off", Proposed: "on"},
		Advice:   "Turn it on, unless the model does not support it.",
		TradeOff: "No gain for prompts that share no beginning, or for work that is mostly decoding.",
		Confirm:  "The GPU cache hit ratio rises above zero, and prefill time falls.",
	}
	return s.blameBrokenCache(f, st)
}
