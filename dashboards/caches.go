package dashboards

import (
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

const aboutHits = "Prompt tokens that came from any cache, over all prompt tokens. Old vLLM releases count a waiting request's lookup again, which distorts it while requests queue."

func caches(f fleet) page {
	v, lmcache := f.chosen(), f.ofModels(nil).at(lmcacheVariable)
	hits, lookups := v.CacheHits(rate)
	settings := query.Aggregate("group", "instance, "+model.LabelNames(catalog.Settings).String(), v.Series(catalog.CacheConfig, query.Current))
	perInstance := func(signal *catalog.Signal, read query.Reading) string {
		return sumBy("instance", lmcache.Series(signal, read))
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
				v.figureGraph(catalog.CacheHitRatio, aboutHits),
				graph("Hit ratio by tier", catalog.Ratio, "Shares of all prompt tokens. A token comes from one tier only, so they add up.", slices.Concat(
					v.figure(catalog.GPUCacheHitRatio, recent).shown("GPU"), v.figure(catalog.ExternalCacheHits, recent).shown("external"))...),
				graph("Hit ratio by replica", catalog.Ratio, "It falls after a restart, and when one prefix is spread over many replicas.",
					line(byReplica, ratio(hits, lookups))),
			),
			newRow("GPU KV cache",
				graph("KV cache use", catalog.Ratio, "The fullest engine of each replica. Only live requests count, so 0 does not mean that no prefix is cached.",
					line(byReplica, query.Aggregate("max", query.ReplicaLabels, v.Series(catalog.KVUsage, query.Over("max_over_time", recent))))),
				graph("Preemptions", catalog.PerSecond, "Running requests that were put back in the queue because the KV cache was full.",
					v.perReplica(catalog.Preemptions, rate)),
				graph("Evicted tokens", catalog.TokensPerSecond, "Cached tokens that made room for others. Only SGLang counts them.",
					v.perReplica(catalog.EvictedTokens, rate)),
				graph("Settings", catalog.Count, "Each replica's cache settings at the end of the range.", line("", settings)).as(tableKind),
			),
			newRow("LMCache",
				graph("LMCache's own hit ratio", catalog.Ratio, "LMCache looks up whole prompts, so its hits overlap those of the GPU cache and must not be added to them.",
					line("{{instance}}", share("instance", lmcache.Series(catalog.LMCacheHits, rate), lmcache.Series(catalog.LMCacheLookups, rate)))),
				graph("LMCache tokens", catalog.TokensPerSecond, "Tensor-parallel workers count the same tokens; here they count once.",
					line("looked up", sum(lmcache.Series(catalog.LMCacheLookups, rate))),
					line("found", sum(lmcache.Series(catalog.LMCacheHits, rate))),
					line("stored", sum(lmcache.Series(catalog.LMCacheStored, rate)))),
				graph("LMCache memory", catalog.Bytes, "Host memory that holds cached chunks, over all workers.",
					line("{{instance}}", perInstance(catalog.LMCacheMemory, query.Current))),
				graph("LMCache evictions", catalog.PerSecond, "Chunks dropped from host memory. Each worker counts its own shard.",
					line("{{instance}}", perInstance(catalog.LMCacheEvictions, rate))),
				graph("LMCache retrieve time", catalog.Seconds, "Mean time of one retrieval. Only LMCache inside the engine's process reports it.",
					line("{{instance}}", ratio(sumBy("instance", lmcache.Sum(catalog.LMCacheRetrieveTime, rate)), sumBy("instance", lmcache.Count(catalog.LMCacheRetrieveTime, rate))))),
			),
		},
	}
}
