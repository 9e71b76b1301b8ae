package deployment

import (
	"cmp"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// A GPU exporter names the pod that has a GPU. Prometheus renames those labels if the
// exporter's own target has them too.
const (
	exportedPod       model.LabelName = "exported_pod"
	exportedNamespace model.LabelName = "exported_namespace"
)

// joinsByOwnLabel reports whether the configured labels say more than the default join by pod.
func (s Scheme) joinsByOwnLabel() bool {
	isByPod := s.EngineLabel == s.Pod && (s.GPULabel == PodLabel || s.GPULabel == exportedPod)
	return s.GPULabel != "" && !isByPod
}

// HolderOf returns the value on a GPU's series that names the replica which has the GPU.
// It is empty if the series names none.
func (s Scheme) HolderOf(gpu model.LabelSet, dialect catalog.Dialect) model.LabelValue {
	switch {
	case s.joinsByOwnLabel():
		return gpu[s.GPULabel]
	case s.GPULabel == "" && dialect == catalog.Exporter:
		return "" // As a sidecar it may read the GPUs of other pods. Its claims say which are whose.
	default:
		return cmp.Or(gpu[exportedPod], gpu[PodLabel])
	}
}

// HolderName returns the value that HolderOf gives for the GPUs of a replica.
func (s Scheme) HolderName(replica model.LabelSet) model.LabelValue {
	if s.joinsByOwnLabel() {
		return replica[s.EngineLabel]
	}
	return replica[s.Pod]
}

// MayHold reports whether a GPU's series, which names a replica of a deployment, is not
// about another cluster's or namespace's replica of the same name.
func (s Scheme) MayHold(id ID, gpu model.LabelSet) bool {
	place := model.LabelSet{ClusterLabel: gpu[ClusterLabel], NamespaceLabel: gpu[exportedNamespace]}
	if !s.joinsByOwnLabel() && gpu[exportedPod] == "" {
		place[NamespaceLabel] = gpu[NamespaceLabel]
	}
	return s.MayBelongTo(place, id)
}

// IsBeside reports whether a series of our exporter, tap or launcher is about a replica.
// Those know their engine by another address than Prometheus may.
func (s Scheme) IsBeside(series, replica model.LabelSet) bool {
	engine, sidecar := address(series[catalog.EngineLabel]), address(series[model.InstanceLabel])
	own := address(replica[model.InstanceLabel])
	isSamePod := series[s.Pod] != "" && series[s.Pod] == replica[s.Pod]
	isSameHost := own.Hostname() == sidecar.Hostname() && series[s.Pod] == replica[s.Pod]
	isSamePort := own.Port() == "" || own.Port() == engine.Port() || own.Host == sidecar.Host
	return (isSamePod || isSameHost) && isSamePort || own.Host == engine.Host
}

// GPUOwners returns a 1 for each uuid and the deployment that has it. claims are the series of
// catalog.GPUEngine, readings any series for each GPU with all its labels, and replicas
// a series for each replica with all of its.
func (s Scheme) GPUOwners(claims, readings, replicas string) string {
	on := promql.Labels{ClusterLabel, NamespaceLabel, s.Pod}
	if s.joinsByOwnLabel() {
		on, claims = promql.Labels{s.EngineLabel}, ""
		readings = promql.CopyLabel(readings, s.EngineLabel, s.GPULabel)
	} else {
		readings = promql.CopyLabel(promql.CopyLabel(readings, NamespaceLabel, exportedNamespace), s.Pod, exportedPod)
	}
	var added promql.Labels
	for _, name := range s.ByDeployment() {
		if len(on.With(name)) > len(on) {
			added = append(added, name)
		}
	}
	held := promql.Format("%s * on %s group_left %s topk by %[2]s (1, %[4]s)", promql.Group(on.With("uuid"), readings), on.String(), added.String(), replicas)
	return promql.Group(s.ByDeployment().With("uuid"), promql.First(promql.Labels{"uuid"}, claims, held))
}
