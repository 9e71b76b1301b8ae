package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idLMCacheSlowRetrieval = "lmcache_slow_retrieval"

// lmcacheSlowRetrieval finds hits whose transfer takes most of the time allowed
// for a first token, and much of a prefill.
func lmcacheSlowRetrieval(s *scene) *lead {
	st := s.slow
	r, ok := st.reuse()
	took := st.mean(catalog.LMCacheRetrieveTime)
	isUsed := ok && r.External.Lower >= 0.1
	isSlow := took >= s.target(catalog.TTFT, catalog.PrefillTime)/2 && took >= st.prefillTime()/2
	if !s.suffers(slowStart) || !isUsed || !isSlow {
		return nil
	}
	chunk, words := s.chunkSize()
	found := st.lmcacheHits() * st.promptLength()
	f := Finding{
		ID: idLMCacheSlowRetrieval, Title: "Hits in LMCache are slow to load",
		Evidence: fmt.Sprintf("It supplied %s of prompt tokens, and a retrieval took %s on average. The mean prompt had %s tokens, and %s.",
			report.Bounded(r.External, catalog.Ratio), seconds(took), whole(st.promptLength()), words),
		Change:   s.change(keyMinRetrieve, plain(8*chunk)),
		Advice:   "Compute small hits again rather than load them.",
		TradeOff: "A lower hit ratio.",
		Confirm:  "The time to retrieve and TTFT both fall.",
	}
	if found >= 8*chunk {
		f.Change = s.change(keyChunkSize, plain(min(4*chunk, powerOfTwo(found/4))))
		f.Advice, f.TradeOff = "Load in fewer, larger pieces.", "Coarser matching: up to a chunk of each hit is computed again."
	}
	f.Advice += " On a host with several sockets, set numa_mode to auto."
	return s.blame(f, st, slowStart)
}
