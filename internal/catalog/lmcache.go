package catalog

func lmcache(name string) spellings { return named(LMCache, "lmcache:"+name, "lmcache_"+name).lazy() }

// Every tensor-parallel worker counts the same tokens.
func lmcacheTokens(name string) spellings { return lmcache(name).copies(WorkerLabel, "role") }

func lmcacheServer(names ...string) spellings {
	var s spellings
	for _, n := range names {
		s = append(s, named(LMCache, "lmcache_mp_"+n).lazy()...)
	}
	return s
}

// LMCache's view of itself, in-process and as a server. Its lookups cover whole
// prompts, so its hits overlap those of the GPU cache and are never added to them.
var (
	LMCacheLookups = &Signal{"lmcache_lookups", "Tokens looked up in LMCache", Counter, Tokens, anyOf(
		lmcacheTokens("num_lookup_tokens_total"), lmcacheServer("lookup_requested_tokens_total"))}
	LMCacheHits = &Signal{"lmcache_hits", "Tokens found in LMCache", Counter, Tokens, anyOf(
		lmcacheTokens("num_lookup_hits_total"), lmcacheServer("lookup_hit_tokens_total"))}
	LMCacheStored = &Signal{"lmcache_stored_tokens", "Tokens stored in LMCache", Counter, Tokens,
		lmcacheTokens("num_stored_tokens_total")}
	// LMCacheEvictions counts chunks. Each worker evicts its own shard of one.
	LMCacheEvictions = &Signal{"lmcache_evictions", "LMCache evictions", Counter, Count, anyOf(
		lmcache("local_cpu_evict_keys_count_total"), lmcache("local_cpu_evict_count_total"),
		lmcacheServer("l1_evicted_chunks_total", "l1_evicted_keys_total"))}
	LMCacheRetrieveTime = &Signal{"lmcache_retrieve_time", "LMCache retrieve time", Histogram, Seconds, lmcache("time_to_retrieve")}
	LMCacheMemory       = &Signal{"lmcache_memory", "LMCache memory", Amount, Bytes, anyOf(
		lmcache("local_cache_usage").copies(ProcessLabel), lmcacheServer("l1_memory_usage_bytes"))}
)
