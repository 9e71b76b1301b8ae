package dashboards

import (
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

const aboutHits = "Prompt tokens that came from any cache, over all prompt tokens. Old vLLM releases count a waiting request's lookup again, which distorts it while requests queue."

func caches(f fleet) page {
	v, lmcache := f.chosen(), f.all
	lmcache.Engines = lmcache.Engines.Matching(model.InstanceLabel, chosen(lmcacheVariable))
	hits, lookups := figure.HitSeries(v.Writer, figure.CacheHitRatio, promql.Over("rate", v.window().Length))
	tier := func(f figure.Figure, name string) series {
		return line(v.deploymentLegend()+" "+name, v.overTime(f).Value)
	}
	settings := promql.Group(promql.Labels{v.Pod, model.InstanceLabel}.With(catalog.Settings...), v.Series(catalog.CacheConfig, promql.Current))
	perInstance := func(signal *catalog.Signal, read promql.Reading) string {
		return promql.Sum(byInstance, lmcache.Series(signal, read))
	}
	return page{
		name: "caches", title: "Cache", about: "The GPU's KV cache, external caches and LMCache.",
		variables: append(f.engineVariables(), variable{lmcacheVariable, "LMCache", "LMCache's scrape address. Only this variable applies to its panels.",
			f.selector(f.all.Engines.Without(catalog.IsOwnLabel), catalog.LMCacheLookups, catalog.LMCacheHits,
				catalog.LMCacheMemory, catalog.LMCacheStored, catalog.LMCacheEvictions, catalog.LMCacheRetrieveTime), model.InstanceLabel}),
		status:  v.status(),
		ifEmpty: "The server had no cache metrics when these dashboards were written.",
		rows: []row{
			newRow("Hits",
				v.figureGraph(figure.CacheHitRatio, aboutHits),
				graph("Hit ratio by tier", catalog.Ratio, v.aboutReplicas("Shares of all prompt tokens. A token comes from one tier only, so they add up."),
					tier(figure.GPUCacheHitRatio, "GPU"), tier(figure.ExternalCacheHitRatio, "external")),
				graph("Hit ratio by replica", catalog.Ratio, "It falls after a restart, and when one prefix is spread over many replicas.",
					line(v.replicaLegend(), v.Record("replica:booster_cache_hit_ratio:value5m", "", promql.Ratio(v.PerReplica(hits), v.PerReplica(lookups))))),
			),
			newRow("GPU KV cache",
				graph("KV cache use", catalog.Ratio, "The fullest engine of each replica. Only live requests count, so 0 does not mean that no prefix is cached.",
					line(v.replicaLegend(), promql.Aggregate("max", v.ByReplica(), v.Series(catalog.KVUsage, promql.Over("max_over_time", recent.Length))))),
				graph("Preemptions", catalog.PerSecond, "Running requests that were put back in the queue because the KV cache was full.",
					v.perReplica(catalog.Preemptions, rate)),
				graph("Evicted tokens", catalog.TokensPerSecond, "Cached tokens that made room for others. Only SGLang counts them.",
					v.perReplica(catalog.EvictedTokens, rate)),
				graph("Settings", catalog.Count, "Each replica's cache settings at the end of the range.", line("", settings)).as(tableKind),
			),
			newRow("LMCache",
				graph("LMCache's own hit ratio", catalog.Ratio, "LMCache looks up whole prompts, so its hits overlap those of the GPU cache and must not be added to them.",
					line("{{instance}}", promql.Ratio(perInstance(catalog.LMCacheHits, rate), perInstance(catalog.LMCacheLookups, rate)))),
				graph("LMCache tokens", catalog.TokensPerSecond, "Tensor-parallel workers count the same tokens; here they count once.",
					line("looked up", sum(lmcache.Series(catalog.LMCacheLookups, rate))),
					line("found", sum(lmcache.Series(catalog.LMCacheHits, rate))),
					line("stored", sum(lmcache.Series(catalog.LMCacheStored, rate)))),
				graph("LMCache memory", catalog.Bytes, "Host memory that holds cached chunks, over all workers.",
					line("{{instance}}", perInstance(catalog.LMCacheMemory, promql.Current))),
				graph("LMCache evictions", catalog.PerSecond, "Chunks dropped from host memory. Each worker counts its own shard.",
					line("{{instance}}", perInstance(catalog.LMCacheEvictions, rate))),
				graph("LMCache retrieve time", catalog.Seconds, "Mean time of one retrieval. Only LMCache inside the engine's process reports it.",
					line("{{instance}}", promql.Ratio(promql.Sum(byInstance, lmcache.Sum(catalog.LMCacheRetrieveTime, rate)), promql.Sum(byInstance, lmcache.Count(catalog.LMCacheRetrieveTime, rate))))),
			),
		},
	}
}
