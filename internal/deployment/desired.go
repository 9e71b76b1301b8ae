package deployment

import (
	"cmp"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/promql"
)

// A Controller is a kind of workload whose desired replicas kube-state-metrics exports.
type Controller struct {
	Metric string
	// Label holds the workload's name.
	Label model.LabelName
}

// Controllers lists those kinds.
var Controllers = []Controller{{"kube_deployment_spec_replicas", "deployment"}, {"kube_statefulset_replicas", "statefulset"}}

// LongestColdStart is how long the first pod after zero desired replicas may take to serve.
const LongestColdStart = 30 * time.Minute

// Memory is how long a workload is taken to be meant for the model that it last served.
const Memory = 24 * time.Hour

// Controls reports whether a series of c is about the workload of a replica.
func (c Controller) Controls(s Scheme, series, replica model.LabelSet) bool {
	namespace := cmp.Or(series[exportedNamespace], series[NamespaceLabel])
	isSamePlace := namespace == replica[NamespaceLabel] && series[ClusterLabel] == replica[ClusterLabel]
	return isSamePlace && replica[s.Pod] != "" && string(series[c.Label]) == s.WorkloadOf(replica).Name
}

// OnControlled lists the labels that join Desired with the series of a workload.
var OnControlled = promql.Labels{ClusterLabel, NamespaceLabel, WorkloadLabel}

// Desired returns the desired replicas of every workload of the controllers, by OnControlled.
func Desired(controllers []Controller) string {
	var each []string
	for _, c := range controllers {
		each = append(each, promql.CopyLabel(c.Metric, WorkloadLabel, c.Label))
	}
	return promql.Max(OnControlled, promql.CopyLabel(promql.Or(each...), NamespaceLabel, exportedNamespace))
}
