package catalog

func bySource(pattern string) spellings {
	return exporter("prompt_tokens_total").where("source", pattern).lazy()
}

// The engine's view of its caches.
var (
	GPUCachedTokens = &Signal{"gpu_cached_tokens", "Prompt tokens from the GPU cache", Counter, Tokens, anyOf(
		vllm("prompt_tokens_by_source_total").where("source", "local_cache_hit"),
		sglang("cached_tokens_total").where("cache_source", "device"), bySource("gpu_cache"))}
	ExternalCachedTokens = &Signal{"external_cached_tokens", "Prompt tokens from an external cache", Counter, Tokens, anyOf(
		vllm("prompt_tokens_by_source_total").where("source", "external_kv_transfer"),
		sglang("cached_tokens_total").where("cache_source", "host|storage.*"), bySource("external_cache"))}
	CachedTokens = &Signal{"cached_tokens", "Prompt tokens from any cache", Counter, Tokens, anyOf(
		vllm("prompt_tokens_cached_total"), sglang("cached_tokens_total"),
		tensorRT("prompt_cached_tokens_total"), llamaCpp("prompt_tokens_cached_total"), bySource(".*cache"))}
	// UnattributedTokens is the part of PromptTokens that may or may not be cached.
	UnattributedTokens = &Signal{"unattributed_tokens", "Prompt tokens of unknown source", Counter, Tokens, bySource("unknown")}
	// PrefixLookups counts a waiting request again at every scheduling attempt
	// in most releases, and so does PrefixHits.
	PrefixLookups = &Signal{"prefix_lookups", "Tokens looked up in the GPU cache", Counter, Tokens, vllm("prefix_cache_queries_total")}
	PrefixHits    = &Signal{"prefix_hits", "Tokens found in the GPU cache", Counter, Tokens, vllm("prefix_cache_hits_total")}
	// ExternalLookups leaves out GPU hits in some releases and not in others.
	ExternalLookups = &Signal{"external_lookups", "Tokens looked up in an external cache", Counter, Tokens, vllm("external_prefix_cache_queries_total")}
	ExternalHits    = &Signal{"external_hits", "Tokens found in an external cache", Counter, Tokens, vllm("external_prefix_cache_hits_total")}
	// BlockLookups and BlockHits count blocks or tokens, by release. Only their
	// ratio means anything.
	BlockLookups = &Signal{"block_lookups", "Blocks looked up in the GPU cache", Counter, Count, anyOf(
		vllm("gpu_prefix_cache_queries_total"),
		sumOf(tensorRT("kv_cache_missed_blocks_total"), tensorRT("kv_cache_reused_blocks_total").optional()))}
	BlockHits = &Signal{"block_hits", "Blocks found in the GPU cache", Counter, Count, anyOf(
		vllm("gpu_prefix_cache_hits_total"), tensorRT("kv_cache_reused_blocks_total"))}
	EvictedTokens = &Signal{"evicted_tokens", "Tokens evicted from the GPU cache", Counter, Tokens, sglang("evicted_tokens_total")}
	// LifetimeHitRatio covers the life of a V0 engine and no chosen range.
	LifetimeHitRatio = &Signal{"lifetime_hit", "Hit ratio since the engine started", Level, Ratio, vllm("gpu_prefix_cache_hit_rate")}
)
