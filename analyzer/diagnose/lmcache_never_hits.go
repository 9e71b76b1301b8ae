package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
)

const idLMCacheNeverHits = "lmcache_never_hits"

// lmcacheNeverHits finds stores without hits. LMCache looks up whole prompts, so
// GPU hits of a chunk or more prove that there was something to find.
func lmcacheNeverHits(s *scene) *lead {
	st := s.all
	if s.tier != engine.LMCacheInProcess || !(st.lmcacheHits() < 0.01) || st.Counters[catalog.LMCacheStored] < st.Counters[catalog.LMCacheLookups]/100 {
		return nil
	}
	f := Finding{
		ID: idLMCacheNeverHits, Title: "LMCache stores prompts but never finds them",
		Evidence: fmt.Sprintf("It stored %s tokens, and found %s of those that it looked up.", whole(st.Counters[catalog.LMCacheStored]), percent(st.lmcacheHits())),
		Confirm:  "Send one long prompt twice: LMCache's own hit ratio rises. Its enable_chunk_statistics shows how much reuse is possible.",
	}
	const otherHash = "set pre_caching_hash_algorithm to sha256_cbor"
	if chunk, _ := s.chunkSize(); !(st.gpuHits()*st.promptLength() >= chunk) {
		f.Advice = "Either the prompts do not repeat, or the processes hash them differently. If they do repeat, give every process the same " +
			keyHashSeed + ", then " + otherHash + "."
		return s.blameCache(f, st)
	}
	f.Evidence += " Prompts do repeat: the GPU's cache found " + percent(st.gpuHits()) + "."
	f.Change, f.TradeOff = s.change(keyHashSeed, "0"), "What is already stored is lost."
	f.Advice = "The processes hash a prompt differently. Give all of them the same seed; if that does not cure it, " + otherHash + "."
	if s.known[keyHashSeed] != "" {
		f.Change, f.Advice = s.change("pre_caching_hash_algorithm", "sha256_cbor"), "The processes hash a prompt differently, although the seed is set."
	}
	return s.blameBrokenCache(f, st)
}
