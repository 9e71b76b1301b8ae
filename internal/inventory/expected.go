package inventory

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

func inventoried() []*catalog.Signal {
	return slices.Concat(catalog.EngineSignals, []*catalog.Signal{catalog.CacheConfig}, catalog.GPUSignals[:], catalog.GPUDetails)
}

// Expected returns the inventory of current vLLM and LMCache, with our launcher, our tap,
// our exporter or dcgm-exporter, and kube-state-metrics. It allows for a prefill pool,
// for a second job on an engine, and for scrapes up to a minute apart.
func Expected() *query.Inventory {
	inv := &query.Inventory{
		Metrics:    map[string]bool{catalog.GPUEngine: true, catalog.LauncherState: true},
		Labels:     map[model.LabelName]bool{catalog.WorkerLabel: true, "role": true, catalog.ProcessLabel: true},
		CopyLabels: promql.Labels{model.JobLabel, "service", "endpoint"},
		Roles:      deployment.Roles{Labels: deployment.CommonRoleLabels},
		Layouts:    map[*catalog.Signal][]query.Layout{},
		Recent:     2 * time.Minute,
	}
	for _, c := range deployment.Controllers {
		inv.Metrics[c.Metric] = true
	}
	for _, signal := range inventoried() {
		for _, source := range expectedSources(signal) {
			for _, term := range source {
				inv.Metrics[term.Metric] = true
			}
		}
	}
	for latency, edges := range catalog.VLLMEdges {
		inv.Layouts[latency] = []query.Layout{{Edges: edges}}
	}
	for latency, atTap := range catalog.AtTap {
		inv.Layouts[atTap] = []query.Layout{{Edges: catalog.TapEdges(latency)}}
	}
	return inv
}

// expectedSources leaves out the older spellings, which follow the current one.
func expectedSources(signal *catalog.Signal) (sources []catalog.Source) {
	hasCurrent := slices.Contains(catalog.Retired, signal)
	for _, source := range signal.Sources {
		switch term := source[0]; term.Dialect {
		case catalog.VLLM, catalog.LMCache:
			isCurrent := !hasCurrent && !term.Unprefixed
			if isCurrent || strings.HasPrefix(term.Metric, "lmcache_mp_") {
				sources, hasCurrent = append(sources, source), true
			}
		case catalog.HTTP, catalog.Exporter, catalog.Tap, catalog.DCGM:
			sources = append(sources, source)
		default:
		}
	}
	return sources
}
