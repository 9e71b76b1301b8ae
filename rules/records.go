package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// The records that several alerts read. Each method adds its rule, after those
// that it reads, and returns the recorded name.

var rate5m = query.Over("rate", "5m")

func perModel(expr string) string   { return query.Aggregate("sum", query.ModelLabels, expr) }
func perReplica(expr string) string { return query.Aggregate("sum", query.ReplicaLabels, expr) }

// ofTargets selects a metric that describes the engines' targets as a whole.
func (g *generator) ofTargets(metric string) string {
	return slices.Concat(query.Selector{}.Named(metric), g.Engines.Without(catalog.IsOwnLabel)).String()
}

// replicaUp is "up" for engines alone, with the model that each one serves. The
// rule reads itself to remember a replica for as long as it is down. The raw
// series stand in after the rule was first loaded or Prometheus was stopped.
func (g *generator) replicaUp() string {
	const name = "replica:booster_engine:up"
	return g.record(name, "1 for a replica that answers. 0 for one that did and is now down, until its target is removed.",
		fmt.Sprintf("%s or on (job, instance) 0 * (%s or on (job, instance) %s) and on (job, instance) %s == 0",
			query.Aggregate("group", query.ReplicaLabels, g.Series(catalog.OutputTokens, query.Current)),
			name, g.Replicas("1d"), g.ofTargets(catalog.Up)))
}

func (g *generator) replicas() string {
	return g.record("model:booster_replicas:count", "Replicas, up or down.", query.Aggregate("count", query.ModelLabels, g.replicaUp()))
}

// eachModel is a 1 for each model.
func (g *generator) eachModel() string {
	return query.Aggregate("group", query.ModelLabels, g.replicas())
}

// queue leaves out the requests that wait for a moment between two steps.
func (g *generator) queue() string {
	median := func(selector string) string { return fmt.Sprintf("quantile_over_time(0.5, %s[5m])", selector) }
	return g.record("model:booster_waiting_requests:median5m", "The queue that replicas had for most of five minutes.",
		perModel(g.Series(catalog.WaitingRequests, median)))
}

func (g *generator) gpuMemory() string {
	return g.record("gpu:booster_gpu_memory:ratio", "Memory used over memory installed.",
		fmt.Sprintf("%s / (%s > 0)", g.PerGPU(catalog.GPUMemoryUsed, query.Current), g.PerGPU(catalog.GPUMemoryTotal, query.Current)))
}

// gpuModels has a 1 for each uuid and model_name that belong together. It is
// empty if nothing says which do.
func (g *generator) gpuModels() string {
	var pairs string
	switch join := g.cfg.GPUs; {
	case join.GPULabel != "" && g.Has(catalog.GPUMemoryUsed) && g.Has(catalog.OutputTokens):
		owners := query.Aggregate("group", model.LabelNames{join.EngineLabel, catalog.ModelLabel}.String(), g.Series(catalog.OutputTokens, query.Current))
		pairs = fmt.Sprintf(`label_replace(%s, %q, "$1", %q, "(.*)") * on (%[2]s) group_left (model_name) topk by (%[2]s) (1, %[4]s)`,
			g.PerGPU(catalog.GPUMemoryUsed, query.Current, join.GPULabel), join.EngineLabel, join.GPULabel, owners)
	case g.HasMetric(catalog.GPUEngine):
		pairs = slices.Concat(query.Selector{}.Named(catalog.GPUEngine), g.GPUs).String()
	default:
		return ""
	}
	return g.record("gpu:booster_model:info", "The models that run on each GPU, where that is known.", query.Aggregate("group", "uuid, model_name", pairs))
}

// all joins conditions. The value is that of the first.
func all(conditions ...string) string { return strings.Join(conditions, " and ") }
