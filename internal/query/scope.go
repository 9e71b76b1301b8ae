package query

import (
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// A Scope is the part of a server's series that a configuration chooses, and how to read their labels.
type Scope struct {
	deployment.Scheme
	// Engines chooses the replicas.
	Engines promql.Selector
	// GPUs, unless nil, chooses the GPUs. Otherwise they follow from Engines.
	GPUs promql.Selector
	// NearGPUs, unless nil, is what GPUsNearEngines returns.
	NearGPUs []promql.Selector
}

// Targets is the part of Engines that holds for every series of a target, "up" included.
func (s Scope) Targets() promql.Selector { return s.Engines.Without(catalog.IsOwnLabel) }

// Launchers is the part of Engines that can also hold for their launchers, which are
// targets of their own and name the model.
func (s Scope) Launchers() promql.Selector {
	return s.Engines.Without(func(l model.LabelName) bool { return l != catalog.ModelLabel && isEnginesAlone(l) })
}

// GPUsNearEngines returns alternative selectors for the GPUs that nothing joins to a replica.
// A GPU exporter in a namespace of its own has that of the engines in exported_namespace.
func (s Scope) GPUsNearEngines() []promql.Selector {
	if s.NearGPUs != nil {
		return s.NearGPUs
	}
	if s.GPUs != nil || s.GPULabel != "" {
		return []promql.Selector{s.GPUs}
	}
	near := s.Engines.Without(isEnginesAlone)
	if !near.Mentions(deployment.NamespaceLabel, deployment.PodLabel) {
		return []promql.Selector{near}
	}
	var exported promql.Selector
	for _, m := range near {
		name := model.LabelName(m.Name)
		if name == deployment.NamespaceLabel || name == deployment.PodLabel {
			name = "exported_" + name
		}
		exported = exported.With(m.Type, name, m.Value)
	}
	return []promql.Selector{near, exported}
}

// isEnginesAlone reports whether a label differs between an engine and another target beside it.
func isEnginesAlone(l model.LabelName) bool {
	return l == model.InstanceLabel || l == "model" || catalog.IsScraperLabel(l) || catalog.IsOwnLabel(l)
}
