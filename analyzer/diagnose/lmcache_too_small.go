package diagnose

import (
	"cmp"
	"fmt"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idLMCacheTooSmall = "lmcache_too_small"

// lmcacheTooSmall finds a tier that gets some hits, but few, and evicts.
func lmcacheTooSmall(s *scene) *lead {
	st := s.all
	hits, evictions := st.lmcacheHits(), st.Counters[catalog.LMCacheEvictions]
	objective, _ := s.hitObjective()
	if !(hits >= 0.01 && hits < max(lowHits, objective.Target)) || evictions < st.requests()/10 || st.gpuHits() >= max(lowHits, objective.Target) {
		return nil
	}
	f := Finding{
		ID: idLMCacheTooSmall, Title: "LMCache evicts while its hit ratio is low",
		Evidence: fmt.Sprintf("It found %s of the tokens that it looked up, and its workers evicted %s chunks.", percent(hits), whole(evictions)),
		Advice:   "Give it more host memory, or add local_disk and max_local_disk_size.",
		TradeOff: "The size is pinned in host memory once for each GPU, and a disk is slower. Neither helps if the evicted prompts never return.",
		Confirm:  "LMCache's own hit ratio rises. Its enable_chunk_statistics shows beforehand how much reuse is possible.",
	}
	// A tier that evicts is full, so its use shows its size.
	held := st.Gauges[catalog.LMCacheMemory].Max
	if size := cmp.Or(s.number(keyCPUSize), math.Round(held/gibibyte)); size > 0 {
		f.Change = &Change{Setting: keyCPUSize, Current: plain(size), Proposed: plain(4 * size)}
	}
	if held > 0 {
		f.Evidence += " A worker held at most " + report.Quantity(held, catalog.Bytes) + "."
	}
	return s.blameCache(f, st)
}
