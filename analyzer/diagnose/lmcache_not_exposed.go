package diagnose

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/tally"
)

const idLMCacheNotExposed = "lmcache_not_exposed"

// lmcacheNotExposed finds a configured LMCache that has no series.
func lmcacheNotExposed(s *scene) *lead {
	// LMCache's series count only in the total if they name no served model.
	isExposed := func(t tally.Tally) bool { return t.Has(catalog.LMCacheLookups) }
	if !s.wantsLMCache || slices.ContainsFunc(s.M.Total.Steps, isExposed) || !(s.all.requests() >= enoughRequests) {
		return nil
	}
	advice := "Scrape the page of LMCache's server."
	if s.tier == engine.LMCacheInProcess {
		advice = "Set PROMETHEUS_MULTIPROC_DIR to an empty folder before the engine starts, or scrape LMCache's own port."
	}
	return newLead(Finding{
		ID: idLMCacheNotExposed, Kind: Note, Title: "LMCache's metrics are not exposed",
		Evidence: "The configuration runs LMCache, but " + whole(s.all.requests()) + " requests left no series of its lookups.",
		Advice:   advice,
		Confirm:  "The report shows LMCache's own hit ratio.",
	}, s.all)
}
