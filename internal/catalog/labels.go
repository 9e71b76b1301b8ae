package catalog

import (
	"cmp"
	"slices"

	"github.com/prometheus/common/model"
)

// ModelLabel names the served model on most engine series.
const ModelLabel model.LabelName = "model_name"

// EngineLabel numbers vLLM's data-parallel engines. On our exporter's series it
// holds an engine's address.
const EngineLabel model.LabelName = "engine"

// WorkerLabel numbers LMCache's tensor-parallel workers.
const WorkerLabel model.LabelName = "worker_id"

// ProcessLabel is on gauges that Python's client keeps for each process.
const ProcessLabel model.LabelName = "pid"

// ModelOf returns the model that a series names, or "". llama.cpp names none,
// so its users attach a "model" label.
func ModelOf(l model.LabelSet) string {
	return string(cmp.Or(l["served_model_name"], l[ModelLabel], l["model"]))
}

var ownLabels = []model.LabelName{
	model.MetricNameLabel, model.BucketLabel, ModelLabel, "served_model_name",
	EngineLabel, "engine_type", "finished_reason", "source", "cache_source", "is_streaming",
	"tp_rank", "pp_rank", "moe_ep_rank", "dp_rank", WorkerLabel, "role", "cache_salt",
	ProcessLabel, "priority", "reason", OutcomeLabel, "transfer_type", "api_server", "api_server_index",
	"otel_scope_name", "otel_scope_version", "otel_scope_schema_url", "l1_tag", "backend", "device", "engine_id",
}

// IsOwnLabel reports whether engines put the label on some of their series, to split
// or repeat them. Every other label is taken to come from the scrape.
func IsOwnLabel(name model.LabelName) bool { return slices.Contains(ownLabels, name) }

var scraperLabels = []model.LabelName{
	model.JobLabel, "service", "endpoint", "container", "prometheus", "prometheus_replica", "replica",
}

// IsScraperLabel reports whether the label can differ between two scrapes of
// one process, as with a PodMonitor beside a ServiceMonitor or an HA pair.
func IsScraperLabel(name model.LabelName) bool { return slices.Contains(scraperLabels, name) }

// Settings are the labels of CacheConfig that a report shows.
var Settings = []model.LabelName{
	KVBlockSizeLabel, KVBlocksLabel, KVTokensLabel, KVTypeLabel, PrefixCachingLabel, MemoryShareLabel,
	KVBytesLabel, KVBlocksOverrideLabel, OffloadingSizeLabel, OffloadingBackendLabel,
}

// The labels of CacheConfig for the KV cache's number format, and for whether
// prefixes are cached: "True" or "False".
const (
	KVTypeLabel        model.LabelName = "cache_dtype"
	PrefixCachingLabel model.LabelName = "enable_prefix_caching"
)

// The labels of CacheConfig that repeat the flags of the same names.
const (
	KVBytesLabel           model.LabelName = "kv_cache_memory_bytes"
	KVBlocksOverrideLabel  model.LabelName = "num_gpu_blocks_override"
	OffloadingSizeLabel    model.LabelName = "kv_offloading_size"
	OffloadingBackendLabel model.LabelName = "kv_offloading_backend"
)

// MemoryShareLabel holds, on CacheConfig, the share of each GPU's memory that
// vLLM takes at start.
const MemoryShareLabel model.LabelName = "gpu_memory_utilization"
