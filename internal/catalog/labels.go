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

// ModelOf returns the model that a series names, or "". llama.cpp names none,
// so its users attach a "model" label.
func ModelOf(l model.LabelSet) string {
	return string(cmp.Or(l["served_model_name"], l[ModelLabel], l["model"]))
}

var ownLabels = []model.LabelName{
	model.MetricNameLabel, model.BucketLabel, ModelLabel, "served_model_name",
	EngineLabel, "engine_type", "finished_reason", "source", "cache_source", "is_streaming",
	"tp_rank", "pp_rank", "moe_ep_rank", "dp_rank", WorkerLabel, "role", "cache_salt",
}

// IsOwnLabel reports whether engines put the label on some of their series.
// Every other label is taken to come from the scrape and to identify a replica.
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
}

// The labels of CacheConfig for the KV cache's number format, and for whether
// prefixes are cached: "True" or "False".
const (
	KVTypeLabel        model.LabelName = "cache_dtype"
	PrefixCachingLabel model.LabelName = "enable_prefix_caching"
)

// MemoryShareLabel holds, on CacheConfig, the share of each GPU's memory that
// vLLM takes at start.
const MemoryShareLabel model.LabelName = "gpu_memory_utilization"
