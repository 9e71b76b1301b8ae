// Package deployment says who is who in a fleet, from the labels of its series.
//
// A deployment is a model's name with the values of the identity labels. It has one
// pool of replicas, or a prefill pool beside the pool that answers. A replica is a pod
// or an address, and has an engine for each data-parallel rank. Each of those has a
// key for Go's maps beside a list of labels for PromQL, so that the two cannot differ.
package deployment

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// Labels that Kubernetes' service discovery gives to a target.
const (
	ClusterLabel   model.LabelName = "cluster"
	NamespaceLabel model.LabelName = "namespace"
	PodLabel       model.LabelName = "pod"
)

// A Scheme names the labels that say who is who.
type Scheme struct {
	// Identity tells apart the deployments of one model.
	Identity promql.Labels
	// Pod names a replica, where it is present.
	Pod model.LabelName
	// Role, unless empty, is a further label whose value marks the prefill pool.
	Role model.LabelName
	// EngineLabel and GPULabel, unless empty, have equal values on a replica and on its GPUs.
	EngineLabel, GPULabel model.LabelName
}

// DefaultScheme returns the labels of the Prometheus Operator.
func DefaultScheme() Scheme {
	return Scheme{Identity: promql.Labels{ClusterLabel, NamespaceLabel}, Pod: PodLabel}
}

// An ID names a deployment.
type ID struct {
	// Model is empty for engines that name no model.
	Model string `json:"model"`
	// Labels holds the identity labels that have a value.
	Labels model.LabelSet `json:"labels"`
}

// A Key is an ID as the key of a map. Keys sort by model.
type Key string

// Key returns the key of id.
func (id ID) Key() Key { return Key(id.Model + "\x00" + id.Labels.String()) }

// Is reports whether two IDs name one deployment.
func (id ID) Is(o ID) bool { return id.Model == o.Model && id.Labels.Equal(o.Labels) }

// Series returns the labels that a series aggregated by deployment has.
func (id ID) Series() model.LabelSet {
	return id.Labels.Merge(model.LabelSet{catalog.ModelLabel: model.LabelValue(id.Model)})
}

// String returns a name such as "llama-8b in eu/prod".
func (id ID) String() string {
	name := cmp.Or(id.Model, "the unnamed model")
	var values []string
	for _, label := range slices.Sorted(maps.Keys(id.Labels)) {
		values = append(values, string(id.Labels[label]))
	}
	if len(values) == 0 {
		return name
	}
	return name + " in " + strings.Join(values, "/")
}

// Of returns the deployment of a series.
func (s Scheme) Of(series model.LabelSet) ID {
	return ID{catalog.ModelOf(series), Pick(series, s.Identity)}
}

// ByDeployment lists the labels of a deployment.
func (s Scheme) ByDeployment() promql.Labels { return s.Identity.With(catalog.ModelLabel) }

// Pick returns those of the named labels that a series has.
func Pick(series model.LabelSet, names promql.Labels) model.LabelSet {
	picked := model.LabelSet{}
	for _, name := range names {
		if value := series[name]; value != "" {
			picked[name] = value
		}
	}
	return picked
}

// MayBelongTo reports whether a series has no identity label with another value than a
// deployment's. Exporters and taps are scraped by other jobs, which may leave some off.
func (s Scheme) MayBelongTo(series model.LabelSet, id ID) bool {
	for name, value := range id.Labels {
		if own := series[name]; own != "" && own != value {
			return false
		}
	}
	return true
}

// A Choice is some of a fleet's deployments. The zero value is all of them.
type Choice struct {
	Only   promql.Selector
	Except []promql.Selector
}

// Has reports whether a deployment is among the chosen.
func (c Choice) Has(id ID) bool {
	series := id.Series()
	return c.Only.Matches(series) && !slices.ContainsFunc(c.Except, func(s promql.Selector) bool { return s.Matches(series) })
}
