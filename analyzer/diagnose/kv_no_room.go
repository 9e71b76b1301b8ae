package diagnose

const idKVNoRoom = "kv_no_room"

// kvNoRoom finds KV pressure that no setting on these GPUs would relieve.
func kvNoRoom(s *scene) *lead {
	held := s.kvPressure()
	if held == nil {
		return nil
	}
	return s.blameKV(Finding{
		ID: idKVNoRoom, Title: "the GPUs have no more room",
		Evidence: " The cache's type is " + s.known[flagKVType] + " already.",
		Change:   s.moreGPUs(),
		Advice: "Spread the weights over more GPUs or quantize them, which leaves more of each GPU to the cache." +
			s.onVLLM("Beyond one host, raise --pipeline-parallel-size."),
		TradeOff: "More GPUs and more time spent synchronizing them, or lower precision.",
	}, held)
}
