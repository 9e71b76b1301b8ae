package analyzer

import (
	"fmt"
	"testing"
)

func TestFigures(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lines     []line
		tolerance float64
		want      map[string]float64
	}{
		"old and new names on one replica count once": {lines: []line{
			steady, {`vllm_generation_tokens_total{model_name="m"}`, -10, 120, rising(6000, -1000)},
			{`vllm:kv_cache_usage_perc{model_name="m"}`, -10, 120, constant(0.4)},
			{`vllm:gpu_cache_usage_perc{model_name="m"}`, -10, 120, constant(0.4)},
		}, want: map[string]float64{"output_tokens": 720_000, "kv_usage_ratio": 0.4}},

		"names that differ between replicas add up": {lines: []line{
			steady, {`ray_vllm_generation_tokens_total{instance="b",model_name="m"}`, -10, 120, rising(600, -20)},
			{`vllm:kv_cache_usage_perc{model_name="m"}`, -10, 120, constant(0.2)},
			{`ray_vllm_gpu_cache_usage_perc{instance="b",model_name="m"}`, -10, 120, constant(0.6)},
		}, want: map[string]float64{"output_tokens_per_second": 110, "kv_usage_ratio": 0.4}},

		"an upgrade in place renames the counter": {lines: []line{
			{`vllm_generation_tokens_total{model_name="m"}`, -10, 60, rising(6000, -1000)},
			{tokens, 62, 120, rising(6000, 61.9)},
		}, want: map[string]float64{"output_tokens": 6000 * (60 + 58.1)}},

		"the old name of a token gap is not the time per token of a request": {lines: []line{
			steady,
			{`vllm:time_per_output_token_seconds_count{model_name="m"}`, -10, 120, rising(100, -10)},
			{`vllm:time_per_output_token_seconds_sum{model_name="m"}`, -10, 120, rising(4, -10)},
			{`vllm:request_time_per_output_token_seconds_count{model_name="m"}`, -10, 120, rising(10, -10)},
			{`vllm:request_time_per_output_token_seconds_sum{model_name="m"}`, -10, 120, rising(0.1, -10)},
		}, want: map[string]float64{"itl_mean_seconds": 0.04, "tpot_mean_seconds": 0.01}},

		"tokens by source go before lookups": {lines: []line{
			steady, {prompts, -10, 120, rising(1000, -10)},
			{`vllm:prompt_tokens_by_source_total{model_name="m",source="local_compute"}`, -10, 120, rising(200, -10)},
			{`vllm:prompt_tokens_by_source_total{model_name="m",source="local_cache_hit"}`, -10, 120, rising(600, -10)},
			{`vllm:prompt_tokens_by_source_total{model_name="m",source="external_kv_transfer"}`, -10, 120, rising(200, -10)},
			{`vllm:prefix_cache_queries_total{model_name="m"}`, -10, 120, rising(5000, -10)},
			{`vllm:prefix_cache_hits_total{model_name="m"}`, -10, 120, rising(4500, -10)},
		}, want: map[string]float64{"cache_hit_ratio": 0.8, "gpu_cache_hit_ratio": 0.6, "external_cache_hit_ratio": 0.2}},

		"data parallel engines": {lines: []line{
			steady,
			{`vllm:num_requests_running{model_name="m",engine="0"}`, -10, 120, constant(5)},
			{`vllm:num_requests_running{model_name="m",engine="1"}`, -10, 120, constant(3)},
			{`vllm:kv_cache_usage_perc{model_name="m",engine="0"}`, -10, 120, constant(0.9)},
			{`vllm:kv_cache_usage_perc{model_name="m",engine="1"}`, -10, 120, constant(0.1)},
		}, want: map[string]float64{"running_requests": 8, "kv_usage_ratio": 0.5, "kv_usage_max_ratio": 0.9}},

		"the hit ratio is that of the range, not of the lifetime": {lines: []line{
			steady,
			{`vllm:prefix_cache_queries_total{model_name="m"}`, -10, 120, func(m float64) float64 { return 10_000 + max(m, 0)*100 }},
			{`vllm:prefix_cache_hits_total{model_name="m"}`, -10, 120, func(m float64) float64 { return 9_000 + max(m, 0)*10 }},
		}, want: map[string]float64{"cache_hit_ratio": 0.1}},

		"tiers add up whatever the external lookups count": {lines: []line{
			steady, {prompts, -10, 120, rising(1000, -10)},
			{`vllm:prefix_cache_queries_total{model_name="m"}`, -10, 120, rising(1000, -10)},
			{`vllm:prefix_cache_hits_total{model_name="m"}`, -10, 120, rising(600, -10)},
			{`vllm:external_prefix_cache_queries_total{model_name="m"}`, -10, 120, rising(400, -10)},
			{`vllm:external_prefix_cache_hits_total{model_name="m"}`, -10, 120, rising(200, -10)},
			{`lmcache:num_lookup_tokens_total{model_name="/models/m",worker_id="0"}`, -10, 120, rising(1000, -10)},
			{`lmcache:num_lookup_tokens_total{model_name="/models/m",worker_id="1"}`, -10, 120, rising(1000, -10)},
			{`lmcache:num_lookup_hits_total{model_name="/models/m",worker_id="0"}`, -10, 120, rising(750, -10)},
			{`lmcache:num_lookup_hits_total{model_name="/models/m",worker_id="1"}`, -10, 120, rising(750, -10)},
			{`lmcache:retrieve_hit_rate{model_name="/models/m",worker_id="0"}`, -10, 120, constant(1)},
			{`lmcache_mp_l1_evicted_chunks_total{instance="cache"}`, -10, 120, rising(2, -10)},
		}, want: map[string]float64{
			"cache_hit_ratio": 0.8, "gpu_cache_hit_ratio": 0.6, "external_cache_hit_ratio": 0.2,
			"lmcache_hit_ratio": 0.75, "lmcache_lookups": 120_000, "lmcache_evictions": 240,
		}},

		"the first failures are counted": {lines: []line{
			steady, {fmt.Sprintf(replies, "2xx"), -10, 120, rising(8.25, -10)}, {fmt.Sprintf(replies, "5xx"), 50, 120, constant(10)},
			{`http_requests_total{job="web",instance="web",handler="/v1/users",method="POST",status="5xx"}`, -10, 120, rising(50, -10)},
		}, want: map[string]float64{"error_ratio": 0.01}},

		"failures before and after a quick restart": {lines: []line{
			{tokens, -10, 60, rising(6000, -1000)}, {tokens, 60.25, 120, rising(6000, 60.25)},
			{fmt.Sprintf(replies, "2xx"), -10, 60, rising(9, -10)},
			{fmt.Sprintf(replies, "5xx"), 30, 60, constant(4)}, {fmt.Sprintf(replies, "5xx"), 100, 120, constant(7)},
		}, want: map[string]float64{"http_errors": 11}},

		"a new replica counts from zero and an old one from its first scrape": {lines: []line{
			steady, {on("new", tokens), 60, 120, rising(600, 59.5)}, {on("old", tokens), 60, 120, rising(60, -100_000)},
		}, want: map[string]float64{"output_tokens": 720_000 + 600*60.5 + 60*60}},

		"a restart that only the start time shows": {lines: []line{
			{tokens, -10, 20, constant(50)}, {tokens, 22, 120, constant(80)},
			{"process_start_time_seconds", -10, 20, constant(float64(minute(-500).Unix()))},
			{"process_start_time_seconds", 22, 120, constant(float64(minute(21).Unix()))},
		}, want: map[string]float64{"output_tokens": 80}},

		"a gap in scraping is bridged and makes no peak": {lines: []line{
			{tokens, -10, 30, steady.value}, {tokens, 70, 120, steady.value},
		}, want: map[string]float64{
			"output_tokens": 720_000, "output_tokens_per_second": 100, "peak_output_tokens_per_second": 100, "low_output_tokens_per_second": 100,
		}},

		"half a range of data does not halve a rate": {lines: []line{
			{tokens, 60, 120, steady.value}, {`vllm:num_requests_running{model_name="m"}`, 60, 120, constant(4)},
		}, want: map[string]float64{"output_tokens": 360_000, "output_tokens_per_second": 100, "running_requests": 4}},

		"two jobs that scrape one process": {lines: []line{
			steady, {`vllm:generation_tokens_total{job="twin",model_name="m"}`, -9.9, 120, steady.value},
		}, tolerance: 0.003, want: map[string]float64{"output_tokens": 720_000}},

		"two processes behind one instance label": {lines: []line{
			steady, {`vllm:generation_tokens_total{job="other",model_name="m"}`, -10, 120, rising(6000, -1001)},
		}, want: map[string]float64{"output_tokens": 1_440_000}},

		"a replica with its cache off misses": {lines: []line{
			{prompts, -10, 120, rising(1000, -10)}, {on("b", prompts), -10, 120, rising(1000, -10)},
			{`vllm:prefix_cache_queries_total{model_name="m"}`, -10, 120, rising(1000, -10)},
			{`vllm:prefix_cache_hits_total{model_name="m"}`, -10, 120, rising(800, -10)},
			{`vllm:prefix_cache_queries_total{instance="b",model_name="m"}`, -10, 120, constant(0)},
			{`vllm:prefix_cache_hits_total{instance="b",model_name="m"}`, -10, 120, constant(0)},
		}, want: map[string]float64{"cache_hit_ratio": 0.4}},

		"a gap that only one replica bridges is left out of rates": {lines: []line{
			{tokens, -10, 30, steady.value}, {tokens, 90, 120, steady.value},
			{on("b", tokens), -10, 30, steady.value}, {on("b", tokens), 90, 120, rising(6000, 60)},
		}, tolerance: 0.005, want: map[string]float64{"output_tokens_per_second": 200, "low_output_tokens_per_second": 200}},

		"a histogram that the first request creates": {lines: []line{
			{tokens, -10, 120, func(m float64) float64 { return max(m-60, 0) * 60 }},
			{`vllm:time_to_first_token_seconds_count{model_name="m"}`, 60.25, 120, func(m float64) float64 { return 40 + max(m-100, 0)*3 }},
			{`vllm:time_to_first_token_seconds_sum{model_name="m"}`, 60.25, 120, constant(200)},
		}, want: map[string]float64{"ttft_mean_seconds": 2}},

		"a metric that the scrape used to drop does not bring its past": {lines: []line{
			steady, {`vllm:request_success_total{model_name="m",finished_reason="stop"}`, 60, 120, rising(10, -1000)},
		}, tolerance: 0.01, want: map[string]float64{"requests": 600}},

		"LMCache workers on ports of their own": {lines: []line{
			steady,
			{`lmcache:num_stored_tokens_total{instance="a:7000",model_name="m",worker_id="0"}`, -10, 120, rising(10, -10)},
			{`lmcache:num_stored_tokens_total{instance="a:7001",model_name="m",worker_id="1"}`, -10, 120, rising(10, -10)},
		}, want: map[string]float64{"lmcache_stored_tokens": 1200}},

		"one address in two clusters": {lines: []line{
			{`vllm:generation_tokens_total{cluster="x",model_name="m"}`, -10, 120, steady.value},
			{`vllm:generation_tokens_total{cluster="y",model_name="m"}`, -10, 120, steady.value},
		}, want: map[string]float64{"output_tokens": 1_440_000}},

		"SGLang repeats its gauges on every rank": {lines: []line{
			{`sglang:generation_tokens_total{model_name="m"}`, -10, 120, steady.value},
			{`sglang:num_running_reqs{model_name="m",tp_rank="0"}`, -10, 120, constant(6)},
			{`sglang:num_running_reqs{model_name="m",tp_rank="1"}`, -10, 120, constant(6)},
			{`sglang:prompt_tokens_total{model_name="m"}`, -10, 120, rising(1000, -10)},
			{`sglang:cached_tokens_total{model_name="m",cache_source="device"}`, -10, 120, rising(300, -10)},
			{`sglang:cached_tokens_total{model_name="m",cache_source="host"}`, 60, 120, rising(200, 60)},
		}, want: map[string]float64{"running_requests": 6, "cache_hit_ratio": 0.4, "external_cache_hit_ratio": 0.1}},

		"llama.cpp leaves cached tokens out of its prompt counter": {lines: []line{
			{"llamacpp:tokens_predicted_total", -10, 120, steady.value},
			{"llamacpp:prompt_tokens_total", -10, 120, rising(300, -10)}, {"llamacpp:prompt_tokens_cached_total", -10, 120, rising(100, -10)},
		}, want: map[string]float64{"prompt_tokens": 48_000, "cache_hit_ratio": 0.25}},

		"TensorRT-LLM": {lines: []line{
			{`trtllm_generation_tokens_total{model_name="m"}`, -10, 120, steady.value},
			{`trtllm_request_success_total{model_name="m",finished_reason="stop"}`, -10, 120, rising(99, -10)},
			{`trtllm_request_error_total{model_name="m"}`, -10, 120, rising(1, -10)},
			{`trtllm_kv_cache_reused_blocks_total{model_name="m"}`, -10, 120, rising(30, -10)},
			{`trtllm_kv_cache_missed_blocks_total{model_name="m"}`, -10, 120, rising(70, -10)},
		}, want: map[string]float64{"error_ratio": 0.01, "cache_hit_ratio": 0.3}},

		"a GPU counts once across pods and exporters": {lines: []line{
			steady,
			{`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="GPU-1",pod="x"}`, -10, 120, constant(80)},
			{`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="GPU-1",pod="y"}`, -10, 120, constant(80)},
			{`nvidia_smi_utilization_gpu_ratio{instance="n",uuid="1"}`, -10, 120, constant(0.8)},
			{`DCGM_FI_DEV_GPU_UTIL_RATIO{instance="e",UUID="GPU-2"}`, -10, 120, constant(20)},
			{`DCGM_FI_DEV_GPU_UTIL_RATIO{instance="f",UUID="GPU-3"}`, -10, 120, constant(0.2)},
			{`DCGM_FI_DEV_FB_USED{instance="d",UUID="GPU-1"}`, -10, 120, constant(900)},
			{`DCGM_FI_DEV_FB_FREE{instance="d",UUID="GPU-1"}`, -10, 120, constant(90)},
			{`DCGM_FI_DEV_FB_RESERVED{instance="d",UUID="GPU-1"}`, -10, 120, constant(10)},
		}, tolerance: 0.002, want: map[string]float64{"gpu_utilization_ratio": 0.4, "gpu_memory_ratio": 0.9}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			analyzeMinutes(t, serveLines(t, c.lines...), 120).wantFigures(t, c.tolerance, c.want)
		})
	}
}
