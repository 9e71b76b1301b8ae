package catalog

import "github.com/prometheus/common/model"

// vllm spells each name, newest first, with every prefix seen in the field.
// NVIDIA NIM has none, so there only the model label tells the series from
// those of other software.
func vllm(names ...string) spellings {
	var s spellings
	for _, n := range names {
		s = append(s, named(VLLM, "vllm:"+n, "vllm_"+n, "ray_vllm:"+n, "ray_vllm_"+n, "kserve_vllm:"+n).orBare()...)
		s = append(s, nim(n)...)
	}
	return s
}

// vllmGauge allows for Python's multiprocess mode, in which some releases have a series
// for each process. Only one of those holds the reading.
func vllmGauge(names ...string) spellings { return vllm(names...).copies(ProcessLabel) }

func nim(name string) spellings {
	return named(VLLM, name).unless(ModelLabel, "").each(func(t *Term) { t.Unprefixed = true })
}

func sglang(name string) spellings {
	return named(SGLang, "sglang:"+name, "sglang_"+name).orBare().lazy().copies("tp_rank", "pp_rank", "moe_ep_rank")
}

// sglangGauge leaves out the part of each priority, which stands beside the total.
func sglangGauge(name string) spellings {
	return sglang(name).where("priority", "").copies(ProcessLabel)
}

func tensorRT(name string) spellings { return named(TensorRT, "trtllm_"+name).lazy() }
func llamaCpp(name string) spellings { return named(LlamaCpp, "llamacpp:"+name) }
func exporter(name string) spellings { return named(Exporter, "booster_"+name) }

// Model listings and health checks are GETs; they would dilute the error ratio.
func vllmHTTP() spellings {
	return named(HTTP, "http_requests_total").where("handler", "/v[12]/.*|/(rerank|score|pooling|classify|invocations)").unless("method", "GET").lazy()
}

// The Prometheus operator has an "endpoint" label of its own, and renames SGLang's.
func sglangHTTP() spellings {
	const name, inference = "http_responses_total", "/v1/.*|/generate"
	return append(sglang(name).where("endpoint", inference), sglang(name).where("exported_endpoint", inference)...).unless("method", "GET")
}

// Tokens and requests.
var (
	OutputTokens = &Signal{"output_tokens", "Output tokens", Counter, Tokens, anyOf(
		vllm("generation_tokens_total"), sglang("generation_tokens_total"),
		tensorRT("generation_tokens_total"), llamaCpp("tokens_predicted_total"), exporter("output_tokens_total"))}
	// PromptTokens includes tokens that came from a cache.
	PromptTokens = &Signal{"prompt_tokens", "Prompt tokens", Counter, Tokens, anyOf(
		vllm("prompt_tokens_total"), sglang("prompt_tokens_total"), tensorRT("prompt_tokens_total"),
		sumOf(llamaCpp("prompt_tokens_total"), llamaCpp("prompt_tokens_cached_total").optional()), exporter("prompt_tokens_total").lazy())}
	// Requests counts every finished request, whatever the reason.
	Requests = &Signal{"requests", "Requests", Counter, Count, anyOf(
		nim("request_finish_total").lazy(), vllm("request_success_total").lazy(),
		sglang("num_requests_total"), tensorRT("request_success_total"))}
	Preemptions = &Signal{"preemptions", "Preemptions", Counter, Count, anyOf(
		vllm("num_preemptions_total"), sglang("num_retracted_requests_total"))}
	DraftTokens = &Signal{"draft_tokens", "Speculative draft tokens", Counter, Tokens, anyOf(
		vllm("spec_decode_num_draft_tokens_total"), tensorRT("spec_decode_num_draft_tokens_total"),
		llamaCpp("spec_decode_num_draft_tokens_total"))}
	AcceptedTokens = &Signal{"accepted_tokens", "Accepted draft tokens", Counter, Tokens, anyOf(
		vllm("spec_decode_num_accepted_tokens_total"), tensorRT("spec_decode_num_accepted_tokens_total"),
		llamaCpp("spec_decode_num_accepted_tokens_total"))}
)

// Failures.
var (
	HTTPRequests = &Signal{"http_requests", "HTTP requests", Counter, Count, anyOf(vllmHTTP(), sglangHTTP())}
	HTTPErrors   = &Signal{"http_errors", "HTTP 5xx replies", Counter, Count, anyOf(
		vllmHTTP().where("status", "5.."), sglangHTTP().where("status_code", "5.."))}
	// FinishErrors is a part of Requests. It may overlap HTTPErrors, and it
	// misses requests that failed before they reached the scheduler.
	FinishErrors = &Signal{"finish_errors", "Requests finished by an error", Counter, Count,
		vllm("request_success_total").where("finished_reason", "error").lazy()}
	// Rejections were turned away by a limit on the queue, some with a 5xx and some inside a stream.
	Rejections = &Signal{"rejections", "Requests shed", Counter, Count, vllm("admission_rejections_total").lazy()}
	// FailedTransfers are those of KV cache from a prefill replica.
	FailedTransfers = &Signal{"failed_transfers", "Failed KV transfers", Counter, Count, vllm("nixl_num_failed_transfers_total").lazy()}
	// FailedRequests counts all failures, none of which is in Requests.
	FailedRequests = &Signal{"failed_requests", "Failed requests", Counter, Count, anyOf(
		nim("request_failure_total"), tensorRT("request_error_total"))}
)

// Load.
var (
	RunningRequests = &Signal{"running_requests", "Running requests", Amount, Count, anyOf(
		vllmGauge("num_requests_running"), sglangGauge("num_running_reqs"),
		tensorRT("num_requests_running"), llamaCpp("requests_processing"))}
	WaitingRequests = &Signal{"waiting_requests", "Waiting requests", Amount, Count, anyOf(
		vllmGauge("num_requests_waiting"), sglangGauge("num_queue_reqs"),
		tensorRT("num_requests_waiting"), llamaCpp("requests_deferred"))}
	// QueuedRequests wait for capacity. Where an engine gives no reasons, they are all that wait.
	QueuedRequests = &Signal{"queued_requests", "Requests waiting for capacity", Amount, Count, anyOf(
		vllmGauge("num_requests_waiting_by_reason").where("reason", "capacity"), WaitingRequests.Sources)}
	// DeferredRequests wait for a KV transfer or for a LoRA slot.
	DeferredRequests = &Signal{"deferred_requests", "Deferred requests", Amount, Count,
		vllmGauge("num_requests_waiting_by_reason").where("reason", "deferred")}
	// KVUsage counts the blocks of live requests only. Despite vLLM's names it
	// is a fraction on the wire.
	KVUsage = &Signal{"kv_usage", "KV cache use", Level, Ratio, anyOf(
		vllmGauge("kv_cache_usage_perc", "gpu_cache_usage_perc"), sglangGauge("token_usage"),
		tensorRT("kv_cache_utilization"), llamaCpp("kv_cache_usage_ratio"))}
)

// Latencies and request sizes.
var (
	TTFT = &Signal{"ttft", "TTFT", Histogram, Seconds, anyOf(
		vllm("time_to_first_token_seconds"), sglang("time_to_first_token_seconds"), tensorRT("time_to_first_token_seconds"))}
	// ITL has a sample per gap between outputs. vLLM and SGLang once called it
	// time per output token; in TensorRT-LLM that name is TPOT.
	ITL = &Signal{"itl", "ITL", Histogram, Seconds, anyOf(
		vllm("inter_token_latency_seconds", "time_per_output_token_seconds"),
		sglang("inter_token_latency_seconds"), sglang("time_per_output_token_seconds"))}
	// TPOT has a sample per request.
	TPOT = &Signal{"tpot", "TPOT", Histogram, Seconds, anyOf(
		vllm("request_time_per_output_token_seconds"), sglang("request_time_per_output_token_seconds"), tensorRT("time_per_output_token_seconds"))}
	E2E = &Signal{"e2e", "End to end", Histogram, Seconds, anyOf(
		vllm("e2e_request_latency_seconds"), sglang("e2e_request_latency_seconds"), tensorRT("e2e_request_latency_seconds"))}
	QueueTime = &Signal{"queue_time", "Queue time", Histogram, Seconds, anyOf(
		vllm("request_queue_time_seconds"), sglang("queue_time_seconds"), tensorRT("request_queue_time_seconds"))}
	PrefillTime  = &Signal{"prefill_time", "Prefill time", Histogram, Seconds, vllm("request_prefill_time_seconds")}
	PromptLength = &Signal{"prompt_length", "Prompt length", Histogram, Tokens, vllm("request_prompt_tokens")}
)

// EngineSignals lists the signals of a model server and its cache. The first
// one that a target exports shows when the target was scraped and restarted.
var EngineSignals = []*Signal{
	OutputTokens, PromptTokens, Requests, TTFT, ITL, TPOT, E2E, QueueTime, PrefillTime, PromptLength,
	Preemptions, DraftTokens, AcceptedTokens, HTTPRequests, HTTPErrors, FinishErrors, Rejections, FailedRequests, FailedTransfers,
	GPUCachedTokens, ExternalCachedTokens, CachedTokens, UnattributedTokens, PrefixLookups, PrefixHits, ExternalLookups, ExternalHits,
	BlockLookups, BlockHits, EvictedTokens,
	LMCacheLookups, LMCacheHits, LMCacheStored, LMCacheEvictions, LMCacheRetrieveTime, LMCacheMemory,
	RunningRequests, WaitingRequests, QueuedRequests, DeferredRequests, KVUsage, LifetimeHitRatio,
	TapRequests, TapServed, TapErrors, TapAbandoned, TapUnanswered, TapTokens, TapExtraChoices, TapTTFT, TapITL, TapTPOT, TapE2E,
}

// Series that describe a target rather than measure it.
const (
	Up           = "up"
	ProcessStart = "process_start_time_seconds"
	// Simulated is exported by the simulator and by nothing else.
	Simulated = "booster_sim_info"
	// EngineUp is the exporter's "up" for each engine, named by EngineLabel.
	EngineUp = "booster_engine_up"
	// GPUReadAt is when the exporter took the other readings of a GPU.
	GPUReadAt = "booster_gpu_reading_timestamp_seconds"
	// GPUEngine has a series for each GPU that the exporter was told an engine uses.
	GPUEngine = "booster_gpu_engine_info"
)

// CacheConfig carries vLLM's cache settings as labels.
var CacheConfig = &Signal{"cache_config", "Cache settings", Level, Count, vllmGauge("cache_config_info")}

// KVCapacity is the size of the KV cache, where an engine has a gauge for it.
var KVCapacity = &Signal{"kv_capacity", "KV cache capacity", Amount, Tokens, sglangGauge("max_total_num_tokens")}

// The labels of CacheConfig that give the size of the KV cache.
const (
	// KVTokensLabel is that of one data-parallel engine.
	KVTokensLabel = "kv_cache_size_tokens"
	// KVBlocksLabel is the sum over all engines, repeated on the series of each.
	KVBlocksLabel    = "num_gpu_blocks"
	KVBlockSizeLabel = "block_size"
)

// HybridLabels are set on CacheConfig for models in which blocks times block
// size is not the number of tokens that fit.
var HybridLabels = []model.LabelName{"mamba_block_size", "mamba_page_size_padded", "sliding_window"}

// Retired lists the signals that current vLLM no longer has.
var Retired = []*Signal{BlockLookups, BlockHits, LifetimeHitRatio}

var (
	tokenGapEdges = []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	requestEdges  = []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
)

// VLLMEdges holds the default bucket edges of current vLLM's latencies.
var VLLMEdges = map[*Signal][]float64{
	TTFT: {0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560},
	ITL:  tokenGapEdges, TPOT: tokenGapEdges,
	E2E: requestEdges, QueueTime: requestEdges, PrefillTime: requestEdges,
}

// Refinements are signals that only the diagnosis reads, and that older recording rules lack.
var Refinements = []*Signal{QueuedRequests, DeferredRequests, FailedTransfers}
