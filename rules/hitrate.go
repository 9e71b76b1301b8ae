package rules

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// minPromptRate is the prompt tokens per second and replica under which a cache
// saves too little work to matter.
const minPromptRate = 50

func (g *generator) lowHitRate() {
	const name = "LowKVHitRate"
	for _, o := range g.minimumOf(name, catalog.CacheHitRatio) {
		i := slices.IndexFunc(catalog.HitRules[:], func(r catalog.HitRule) bool { return g.Has(r.Hits) && g.Has(r.Lookups) })
		if i < 0 {
			g.silence(name, noMetric(catalog.CachedTokens))
		}
		if i < 0 || !g.needs(name, catalog.OutputTokens) {
			return
		}
		hits, lookups := g.CacheHits(query.Over("rate", "15m"))
		hits = g.record("model:booster_cache_hits:rate15m", "Prompt tokens from any cache, by the best counters that each replica has.", perModel(hits))
		lookups = g.record("model:booster_cache_lookups:rate15m", "", perModel(lookups))
		misses := func(r replica, tokensPerMinute float64) {
			r.set(catalog.HitRules[i].Hits, rising(tokensPerMinute*o.Target/2))
			r.set(catalog.HitRules[i].Lookups, rising(tokensPerMinute))
		}
		g.add(alert{
			name: name, group: objectivesGroup, severity: warning, component: "cache", goal: &o,
			expr: all(fmt.Sprintf("%s / %s < %s", o.of(hits), lookups, number(o.Target)), fmt.Sprintf("%s > %d * %s", lookups, minPromptRate, g.replicas())),
			wait: 15 * time.Minute, linger: 15 * time.Minute,
			summary:     fmt.Sprintf("The cache hit ratio of %s is under %s", theModel, o.target()),
			description: percentage + " of prompt tokens came from a cache in the last 15 minutes.",
			fires: func(s *story) firing {
				r := s.serving("The hit ratio is half of its target", 0)
				misses(r, 600_000)
				return firing{r.model(), o.Target / 2}
			},
			quiet: func(s *story) { misses(s.serving("The hit ratio is low on a trickle of prompts", 0), 100) },
		})
	}
}
