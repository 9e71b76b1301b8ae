package rules

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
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
		hits, lookups := g.CacheHits(rate5m)
		hits = g.record("model:booster_cache_hits:rate5m", "Prompt tokens from any cache, by the best counters that each replica has.", perModel(hits))
		lookups = g.record("model:booster_cache_lookups:rate5m", "", perModel(lookups))
		misses := func(r replica, tokens curve) {
			r.set(catalog.HitRules[i].Hits, func(minute int) float64 { return tokens(minute) * o.Target / 2 })
			r.set(catalog.HitRules[i].Lookups, tokens)
		}
		g.add(alert{
			name: name, group: objectivesGroup, severity: warning, component: "cache", goal: &o,
			expr: all(fmt.Sprintf("%s / %s < %s", o.of(hits), lookups, number(o.Target)), fmt.Sprintf("%s > %d * %s", lookups, minPromptRate, g.replicas())),
			wait: 15 * time.Minute, linger: 15 * time.Minute,
			summary:     fmt.Sprintf("The cache hit ratio of %s is under %s", theModel, o.target()),
			description: percentage + " of prompt tokens came from a cache in the last 5 minutes.",
			fires: func(s *story) firing {
				r := s.serving("The hit ratio is half of its target", 0)
				misses(r, rising(600_000))
				return firing{r.model(), o.Target / 2}
			},
			quiet: func(s *story) {
				tokens := func(minute int) float64 { return rising(100)(minute) + burst(600_000, 11, 14)(minute) }
				misses(s.serving("The hit ratio is low on a trickle of prompts, and in one burst", 0), tokens)
			},
		})
	}
}
