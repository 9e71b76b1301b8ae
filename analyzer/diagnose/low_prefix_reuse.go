package diagnose

import (
	"fmt"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idLowPrefixReuse = "low_prefix_reuse"

// lowPrefixReuse finds a working cache with few hits, where nothing else accounts for that.
func lowPrefixReuse(s *scene) *lead {
	r, ok := s.all.reuse()
	_, shortfall := s.hitObjective()
	causes := []string{idPrefixCachingOff, idLMCacheNeverHits, idLMCacheChunkRounding, idLMCacheTooSmall}
	if !ok || shortfall == 0 || slices.ContainsFunc(s.leads, func(l *lead) bool { return slices.Contains(causes, l.ID) }) {
		return nil
	}
	return s.blameCache(Finding{
		ID: idLowPrefixReuse, Title: "Few prompt tokens come from a cache",
		Evidence: fmt.Sprintf("Of %s prompt tokens, %s were cached.", whole(r.Tokens), report.Bounded(r.Hit, catalog.Ratio)),
		Advice: "A cache matches a prompt only up to its first difference. Put stable text first, and times, names and ids last. " +
			"If the prompts really are unique, lower the objective or turn it off.",
		TradeOff: "Prompts have to be restructured.",
		Confirm:  "Send one prompt twice to one replica: the second should be almost all cached.",
	}, s.all)
}
