package diagnose

import "gpubooster/internal/catalog"

const idPrefixCachingOff = "prefix_caching_off"

// prefixCachingOff finds an engine that says its prefix cache is off, or looks nothing up.
func prefixCachingOff(s *scene) *lead {
	st := s.all
	neverLooks := st.Has(catalog.PrefixLookups) && st.Counters[catalog.PrefixLookups] == 0 && s.known[flagPrefixCaching] != "on"
	if !(st.requests() >= enoughRequests) || s.known[flagPrefixCaching] != "off" && !neverLooks || st.Counters[catalog.PrefixHits] > 0 {
		return nil
	}
	f := Finding{
		ID: idPrefixCachingOff, Kind: Note, Title: "Prefix caching is off",
		Evidence: "None of " + whole(st.Counters[catalog.PromptTokens]) + " prompt tokens was looked up in the GPU's cache.",
		Change:   &Change{Setting: flagPrefixCaching, Current: "off", Proposed: "on"},
		Advice:   "Turn it on, unless the model does not support it.",
		TradeOff: "No gain for prompts that share no beginning, or for work that is mostly decoding.",
		Confirm:  "The GPU cache hit ratio rises above zero, and prefill time falls.",
	}
	if _, shortfall := s.hitObjective(); shortfall == 0 && !s.suffers(slowStart) {
		return newLead(f, st)
	}
	return s.blameBrokenCache(f, st)
}
