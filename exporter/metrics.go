package exporter

import (
	"fmt"
	"io"
	"strings"

	"gpubooster/exporter/gpus"
	"gpubooster/exporter/metric"
	"gpubooster/exporter/tap"
	"gpubooster/internal/catalog"
)

const (
	engineLabel = string(catalog.EngineLabel)
	modelLabel  = string(catalog.ModelLabel)
)

var (
	engineUp = metric.Gauge(catalog.EngineUp,
		"Whether the engine's metrics page was read at the last poll.", engineLabel)
	lmcacheUp = metric.Gauge("booster_lmcache_up",
		"Whether LMCache's own metrics page was read at the last poll.", engineLabel, "lmcache")
	promptTokens = metric.Counter("booster_prompt_tokens_total",
		"Prompt tokens by source: compute, gpu_cache, external_cache, cache if the engine names no tier, or unknown.", engineLabel, modelLabel, "source")
	outputTokens = metric.Counter("booster_output_tokens_total",
		"Generated tokens, counted on across engine restarts.", engineLabel, modelLabel)
	hitRatio = metric.Gauge("booster_cache_hit_ratio",
		"Share of prompt tokens in the window that came from any cache. Absent when idle, or when only its bounds can be trusted.", engineLabel, modelLabel)
	tierHitRatio = metric.Gauge("booster_cache_tier_hit_ratio",
		"Share of prompt tokens in the window that came from gpu_cache or from external_cache.", engineLabel, modelLabel, "tier")
	hitBound = metric.Gauge("booster_cache_hit_bound_ratio",
		"The lower and upper bound that the engine's counters prove for the hit ratio.", engineLabel, modelLabel, "bound")
	lmcacheHitRatio = metric.Gauge("booster_lmcache_hit_ratio",
		"Share of the tokens looked up in LMCache in the window that it held. It overlaps the GPU cache's hits.", engineLabel, modelLabel)
	kvCapacity = metric.Gauge("booster_engine_kv_capacity_tokens",
		"Tokens that fit in the GPU KV cache, over all data-parallel engines.", engineLabel, modelLabel)
	stalled = metric.Gauge("booster_engine_stalled_seconds",
		"Time for which requests have been pending with no token read or written.", engineLabel, modelLabel)

	gpuEngine = metric.Gauge(catalog.GPUEngine,
		"A GPU that the engine runs on.", engineLabel, modelLabel, "gpu", "uuid")
	joulesPerToken = metric.Gauge("booster_output_token_energy_joules",
		"Energy of the engine's GPUs in the window per output token. Absent when idle.", engineLabel, modelLabel)
	tokensPerGPU = metric.Gauge("booster_output_tokens_per_gpu_second",
		"Output tokens in the window per second and GPU of the engine.", engineLabel, modelLabel)

	collectorSuccess = metric.Gauge("booster_collector_success",
		"Whether the last poll of a collector read everything. The collector is gpu, or an engine's address.", "collector")
	collectorDuration = metric.Gauge("booster_collector_duration_seconds",
		"Time that the last poll of a collector took.", "collector")
)

// A Group is a titled list of metrics.
type Group struct {
	Title   string
	Metrics []*metric.Def
}

// Metrics lists everything that the exporter can serve, besides client_golang's
// process and build metrics.
func Metrics() []Group {
	return []Group{
		{"GPUs", gpus.Metrics()},
		{"Engines and caches", []*metric.Def{engineUp, lmcacheUp, promptTokens, outputTokens, hitRatio, tierHitRatio, hitBound, lmcacheHitRatio, kvCapacity, stalled}},
		{"Efficiency", []*metric.Def{gpuEngine, joulesPerToken, tokensPerGPU}},
		{"The tap, each also with engine and model_name", tap.Metrics()},
		{"The exporter", []*metric.Def{collectorSuccess, collectorDuration}},
	}
}

// WriteReference writes the manual's page of metrics.
func WriteReference(w io.Writer) error {
	var b strings.Builder
	b.WriteString("# Exporter metrics\n\n`make generate` writes this page from the code. A reading that is unsupported or unknown is left out. " +
		"See [the exporter](exporter.md)\nfor the window and the engine-to-GPU mapping.\n")
	for _, g := range Metrics() {
		fmt.Fprintf(&b, "\n## %s\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n", g.Title)
		for _, d := range g.Metrics {
			fmt.Fprintf(&b, "| `%s` | %s | %s | %s |\n", d.Name, strings.ToLower(d.Type.String()), strings.Join(d.Labels, ", "), d.Help)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}
