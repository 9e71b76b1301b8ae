package diagnose

const idKVTokensCostly = "kv_tokens_costly"

// kvTokensCostly finds KV pressure that an 8-bit cache would halve.
func kvTokensCostly(s *scene) *lead {
	held := s.kvPressure()
	if held == nil || s.hasByteKV() {
		return nil
	}
	f := Finding{
		ID: idKVTokensCostly, Title: "it is too small for this load",
		Change:   s.change(flagKVType, "fp8"),
		Advice:   "An 8-bit KV cache holds about twice the tokens of a 16-bit one.",
		TradeOff: "Output quality can drop without calibrated scales; check it on your own prompts.",
	}
	if length := held.promptLength(); length > 0 {
		f.Evidence = " The mean prompt had " + whole(length) + " tokens."
	}
	if s.known[flagKVType] == "" {
		f.Advice += " The metrics do not show the current type; if it is 8-bit already, add GPUs or replicas."
	}
	return s.blameKV(f, held)
}
