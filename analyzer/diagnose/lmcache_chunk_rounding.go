package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
)

const idLMCacheChunkRounding = "lmcache_chunk_rounding"

// lmcacheChunkRounding finds prompts so short that rounding down to whole chunks
// loses most of them. A larger chunk can never match more.
func lmcacheChunkRounding(s *scene) *lead {
	const smallestChunk = 16
	st := s.all
	chunk, words := s.chunkSize()
	proposed := max(min(powerOfTwo(st.promptLength()/4), chunk/2), smallestChunk)
	// Evictions could be the cause too, unless nothing at all is found.
	isEvicting := st.Counters[catalog.LMCacheEvictions] > 0 && st.lmcacheHits() >= 0.01
	if !(st.lmcacheHits() < lowHits && st.promptLength() < 1.5*chunk) || isEvicting || proposed >= chunk {
		return nil
	}
	return s.blameCache(Finding{
		ID: idLMCacheChunkRounding, Title: "Prompts are too short for LMCache's chunks",
		Evidence: fmt.Sprintf("LMCache matches whole chunks only and found %s. The mean prompt had %s tokens, and %s.", percent(st.lmcacheHits()), whole(st.promptLength()), words),
		Change:   s.change(s.chunkSetting(), plain(proposed)),
		Advice:   "Use smaller chunks, of a multiple of the engine's block size.",
		TradeOff: "More keys, and more and smaller transfers.",
		Confirm:  "LMCache's own hit ratio rises to the share of a prompt that repeats.",
	}, st)
}
