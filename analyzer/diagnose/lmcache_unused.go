package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idLMCacheUnused = "lmcache_unused"

// lmcacheUnused finds an LMCache that works, but has nothing that the GPU lacks.
func lmcacheUnused(s *scene) *lead {
	r, ok := s.all.reuse()
	findsPrompts, suppliesNothing := s.all.lmcacheHits() >= 0.01, ok && r.External.Upper < 0.01
	if !findsPrompts || !suppliesNothing || s.all.gpuHits() < lowHits {
		return nil
	}
	return newLead(Finding{
		ID: idLMCacheUnused, Kind: Note, Title: "LMCache adds almost nothing to the GPU's cache",
		Evidence: fmt.Sprintf("The GPU's cache supplied %s of prompt tokens, and LMCache %s.", report.Bounded(r.GPU, catalog.Ratio), report.Bounded(r.External, catalog.Ratio)),
		Advice:   "Nothing needs doing. Remove LMCache if you want its host memory back.",
		TradeOff: "Without it, reuse is lost once the prefixes outgrow the GPU.",
		Confirm:  "The hit ratio stays the same without it.",
	}, s.all)
}
