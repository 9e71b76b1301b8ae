package rules

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

const (
	// minPromptRate is the prompt tokens per second and replica under which a cache saves too little work to matter.
	minPromptRate = 50
	// minUsualHits is the hit ratio under which a fall is not worth an alert.
	minUsualHits = 0.2
)

// lowHitRate fires only if the upper bound of the ratio is low.
func (g *generator) lowHitRate() {
	const name = "LowKVHitRate"
	_, lookups := figure.HitsQuery(g.Writer, figure.CacheHitRatio, figure.RecordedWindow)
	if lookups == "" {
		g.silence(name, noMetric(catalog.CachedTokens))
	}
	if lookups == "" || !g.needs(name, catalog.OutputTokens) {
		return
	}
	ratio := g.Record("deployment:booster_cache_hits:max_ratio5m", "The most that the counters allow. Older releases count a lookup twice, or no hit in LMCache.",
		figure.CacheHitRatio.Query(g.Writer, figure.RecordedWindow).Upper)
	for _, o := range g.minimumsOf(figure.CacheHitRatio) {
		isLow, limit, usual := fmt.Sprintf("%s < %s", ratio, promql.Number(o.Target)), "under "+o.target(), o.Target
		wait := 15 * time.Minute
		if o.Target == 0 {
			isLow = fmt.Sprintf("%s < (quantile_over_time(0.75, %[1]s[3h]) > %g) / 2", ratio, minUsualHits)
			limit, usual, wait = "under half of its recent level", 0.8, 10*time.Minute
		}
		g.add(alert{
			name: name, group: objectivesGroup, severity: warning, component: "cache", goals: []goal{o}, labels: o.labels(),
			expr: all(g.Among(o.For, isLow), fmt.Sprintf("%s > %d * %s", lookups, minPromptRate, g.replicas())),
			wait: wait, linger: 15 * time.Minute,
			summary:     fmt.Sprintf("The cache hit ratio of %s is %s", g.theDeployment(), limit),
			description: "At most " + percentage + " of prompt tokens came from a cache in the last 5 minutes.",
			fires: func(s *story) firing {
				r, prompts := s.serving("The hit ratio falls to a tenth", 0), 600_000.0
				healthy := storyMinutes - int(wait/time.Minute) - 8
				r.cache(rising(prompts), rising(prompts*usual).until(healthy, rising(prompts*usual/10).from(float64(healthy)*prompts*usual)))
				return firing{r.deployment(), usual / 10}
			},
			quiet: func(s *story) {
				prompts := func(minute int) float64 { return rising(100)(minute) + burst(600_000, 11, 14)(minute) }
				s.serving("There are no hits on a trickle of prompts, and in one burst", 0).cache(prompts, steady(0))
			},
		})
	}
}

// cache gives a replica prompt tokens and hits, in the best counters that the server has.
func (r replica) cache(prompts, hits curve) {
	for _, pair := range [][2]*catalog.Signal{
		{catalog.PromptTokens, catalog.CachedTokens}, {catalog.PromptTokens, catalog.GPUCachedTokens},
		{catalog.PrefixLookups, catalog.PrefixHits}, {catalog.BlockLookups, catalog.BlockHits},
	} {
		if r.story.w.Has(pair[0]) && r.story.w.Has(pair[1]) {
			r.set(pair[1], hits)
			r.set(pair[0], prompts)
			return
		}
	}
}
