package diagnose

import (
	"fmt"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
)

const idLMCacheTooSmall = "lmcache_too_small"

// lmcacheTooSmall finds a tier that gets some hits, but few, and evicts.
func lmcacheTooSmall(s *scene) *lead {
	st := s.all
	hits, evictions := st.lmcacheHits(), st.Counters[catalog.LMCacheEvictions]
	objective, _ := s.hitObjective()
	wanted := max(lowHits, objective.Target)
	hitsTooSeldom, evictsSeldom := hits >= 0.01 && hits < wanted, evictions < st.requests()/10
	if gpuSuffices := st.gpuHits() >= wanted; !hitsTooSeldom || evictsSeldom || gpuSuffices {
		return nil
	}
	f := Finding{
		ID: idLMCacheTooSmall, Title: "LMCache evicts while its hit ratio is low",
		Evidence: fmt.Sprintf("It found %s of the tokens that it looked up, and its workers evicted %s chunks.", percent(hits), whole(evictions)),
		Advice:   "Give it more host memory.",
		TradeOff: "Host memory. It gains nothing if the evicted prompts never return.",
		Confirm:  "LMCache's own hit ratio rises.",
	}
	// A tier that evicts is full, so its use shows its size.
	held := st.Gauges[catalog.LMCacheMemory].Max
	if f.Change = s.largerTier(math.Round(held / gibibyte)); s.tier == engine.LMCacheInProcess {
		f.Advice += " The size is pinned once for each GPU. A slower disk can stand behind it, with local_disk and max_local_disk_size."
	}
	if held > 0 {
		f.Evidence += " A worker held at most " + report.Quantity(held, catalog.Bytes) + "."
	}
	return s.blameCache(f, st)
}
