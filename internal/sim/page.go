package sim

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

var simInfoDesc = prometheus.NewDesc("booster_sim_info", "Always 1. The data of this target is simulated.", nil, nil)

// vllmDesc describes a series that has the labels of an engine and those given.
func vllmDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("vllm:"+name, help, append([]string{"engine", "model_name"}, labels...), nil)
}

var (
	runningDesc         = vllmDesc("num_requests_running", "Requests in the running batch.")
	waitingDesc         = vllmDesc("num_requests_waiting", "Requests waiting to be scheduled.")
	waitingByReasonDesc = vllmDesc("num_requests_waiting_by_reason", "Waiting requests by reason.", "reason")
	sleepStateDesc      = vllmDesc("engine_sleep_state", "1 for the sleep state that the engine is in.", "sleep_state")
	kvUsageDesc         = vllmDesc("kv_cache_usage_perc", "Share of KV blocks held by requests, from 0 to 1.")

	preemptionsDesc     = vllmDesc("num_preemptions_total", "Preemptions.")
	gpuQueriesDesc      = vllmDesc("prefix_cache_queries_total", "Tokens looked up in the GPU prefix cache.")
	gpuHitsDesc         = vllmDesc("prefix_cache_hits_total", "Tokens found in the GPU prefix cache.")
	externalQueriesDesc = vllmDesc("external_prefix_cache_queries_total", "Tokens looked up in the external cache.")
	externalHitsDesc    = vllmDesc("external_prefix_cache_hits_total", "Tokens found in the external cache.")
	promptTokensDesc    = vllmDesc("prompt_tokens_total", "Prompt tokens, cached ones included.")
	promptBySourceDesc  = vllmDesc("prompt_tokens_by_source_total", "Prompt tokens by source.", "source")
	promptCachedDesc    = vllmDesc("prompt_tokens_cached_total", "Prompt tokens taken from either cache.")
	generatedDesc       = vllmDesc("generation_tokens_total", "Generated tokens.")
	finishedDesc        = vllmDesc("request_success_total", "Finished requests.", "finished_reason")

	draftsDesc         = vllmDesc("spec_decode_num_drafts_total", "Drafts.")
	draftTokensDesc    = vllmDesc("spec_decode_num_draft_tokens_total", "Draft tokens.")
	acceptedTokensDesc = vllmDesc("spec_decode_num_accepted_tokens_total", "Accepted draft tokens.")

	ttftDesc         = vllmDesc("time_to_first_token_seconds", "Time from arrival to the first token.")
	itlDesc          = vllmDesc("inter_token_latency_seconds", "Time between tokens.")
	tpotDesc         = vllmDesc("request_time_per_output_token_seconds", "Mean time between the tokens of a request.")
	e2eDesc          = vllmDesc("e2e_request_latency_seconds", "Time from arrival to the last token.")
	queueDesc        = vllmDesc("request_queue_time_seconds", "Time waiting to be first scheduled.")
	prefillDesc      = vllmDesc("request_prefill_time_seconds", "Time from being scheduled to the first token.")
	decodeDesc       = vllmDesc("request_decode_time_seconds", "Time from the first token to the last.")
	inferenceDesc    = vllmDesc("request_inference_time_seconds", "Time from being scheduled to the last token.")
	promptSizeDesc   = vllmDesc("request_prompt_tokens", "Prompt tokens of a request.")
	computedSizeDesc = vllmDesc("request_prefill_kv_computed_tokens", "Prompt tokens of a request that were not cached.")
	outputSizeDesc   = vllmDesc("request_generation_tokens", "Generated tokens of a request.")
	iterationDesc    = vllmDesc("iteration_tokens_total", "Tokens in an engine step.")

	cacheConfigDesc = prometheus.NewDesc("vllm:cache_config_info", "The settings of the KV cache.", []string{
		"engine", "block_size", "cache_dtype", "enable_prefix_caching", "gpu_memory_utilization",
		"kv_cache_size_tokens", "kv_offloading_size", "num_gpu_blocks", "num_gpu_blocks_override",
	}, nil)
	responsesDesc    = prometheus.NewDesc("http_requests_total", "HTTP requests.", []string{"handler", "method", "status"}, nil)
	responseTimeDesc = prometheus.NewDesc("http_request_duration_seconds", "Time to the end of an HTTP response.", []string{"handler", "method"}, nil)
	startTimeDesc    = prometheus.NewDesc("process_start_time_seconds", "Start of the process as Unix time.", nil, nil)
)

// engineIndex is the engine label of a server without data parallelism.
const engineIndex = "0"

// page is a collector of whatever its function sends. It is unchecked, because
// HTTP series do not exist before their first request.
type page func(chan<- prometheus.Metric)

func (page) Describe(chan<- *prometheus.Desc) {}

func (p page) Collect(ch chan<- prometheus.Metric) {
	ch <- prometheus.MustNewConstMetric(simInfoDesc, prometheus.GaugeValue, 1)
	p(ch)
}

func (p page) gatherer() prometheus.Gatherer {
	registry := prometheus.NewRegistry()
	registry.MustRegister(p)
	return registry
}

// collect sends vLLM's /metrics page. The engine must be still meanwhile.
func (m *metrics) collect(ch chan<- prometheus.Metric) {
	labels := func(own ...string) []string { return append([]string{engineIndex, m.config.ServedModelName}, own...) }
	gauge := func(desc *prometheus.Desc, v float64, own ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, v, labels(own...)...)
	}
	counter := func(desc *prometheus.Desc, v int, own ...string) {
		ch <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(v), labels(own...)...)
	}
	distribution := func(desc *prometheus.Desc, h *histogram) { ch <- h.metric(desc, labels()...) }

	gauge(runningDesc, float64(m.running))
	gauge(waitingDesc, float64(m.waiting))
	gauge(waitingByReasonDesc, float64(m.waiting), "capacity")
	gauge(waitingByReasonDesc, 0, "deferred")
	gauge(sleepStateDesc, 1, "awake")
	gauge(sleepStateDesc, 0, "weights_offloaded")
	gauge(sleepStateDesc, 0, "discard_all")
	gauge(kvUsageDesc, m.kvUsage)

	counter(preemptionsDesc, m.preemptions)
	counter(gpuQueriesDesc, m.gpuQueries)
	counter(gpuHitsDesc, m.gpuHits)
	counter(externalQueriesDesc, m.externalQueries)
	counter(externalHitsDesc, m.externalHits)
	counter(promptTokensDesc, m.computedTokens+m.gpuHitTokens+m.externalHitTokens)
	counter(promptBySourceDesc, m.computedTokens, "local_compute")
	counter(promptBySourceDesc, m.gpuHitTokens, "local_cache_hit")
	counter(promptBySourceDesc, m.externalHitTokens, "external_kv_transfer")
	counter(promptCachedDesc, m.gpuHitTokens+m.externalHitTokens)
	counter(generatedDesc, m.generatedTokens)
	for _, reason := range []finishReason{finishStop, finishLength, "abort", "error", "repetition"} {
		counter(finishedDesc, m.finished[reason], string(reason))
	}
	if length := m.config.Speculation.Tokens; length > 0 {
		counter(draftsDesc, m.drafts)
		counter(draftTokensDesc, m.drafts*length)
		counter(acceptedTokensDesc, m.acceptedTokens)
	}
	if m.lmcache != nil {
		m.lmcache.collect(ch)
	}

	distribution(ttftDesc, m.ttft)
	distribution(itlDesc, m.itl)
	distribution(tpotDesc, m.tpot)
	distribution(e2eDesc, m.e2e)
	distribution(queueDesc, m.queue)
	distribution(prefillDesc, m.prefill)
	distribution(decodeDesc, m.decode)
	distribution(inferenceDesc, m.inference)
	distribution(promptSizeDesc, m.promptSize)
	distribution(computedSizeDesc, m.computedSize)
	distribution(outputSizeDesc, m.outputSize)
	distribution(iterationDesc, m.iterationTokens)

	for r, n := range m.responses {
		ch <- prometheus.MustNewConstMetric(responsesDesc, prometheus.CounterValue, float64(n), r.handler, r.method, strconv.Itoa(r.class)+"xx")
	}
	for r, h := range m.responseTimes {
		ch <- h.metric(responseTimeDesc, r.handler, r.method)
	}
	ch <- cacheConfigInfo(m.config)
	ch <- prometheus.MustNewConstMetric(startTimeDesc, prometheus.GaugeValue, float64(m.started.UnixMilli())/1e3)
}

// cacheConfigInfo writes its labels as Python prints their values.
func cacheConfigInfo(c Config) prometheus.Metric {
	caching, offloading, override := "False", "None", "None"
	if c.EnablePrefixCaching {
		caching = "True"
	}
	if c.KVOffloadingSize > 0 {
		offloading = pythonFloat(c.KVOffloadingSize)
	}
	if c.NumGPUBlocksOverride > 0 {
		override = strconv.Itoa(c.NumGPUBlocksOverride)
	}
	return prometheus.MustNewConstMetric(cacheConfigDesc, prometheus.GaugeValue, 1,
		engineIndex, strconv.Itoa(c.BlockSize), string(c.KVCacheDType), caching, pythonFloat(c.GPUMemoryUtilization),
		strconv.Itoa(c.gpuBlocks()*c.BlockSize), offloading, strconv.Itoa(c.gpuBlocks()), override)
}

func pythonFloat(v float64) string {
	if v == float64(int(v)) {
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}
