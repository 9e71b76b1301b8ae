package deployment

import (
	"cmp"
	"net/url"
	"regexp"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// RelayLabels tell apart the replicas on one page: that of Ray, of an OpenTelemetry
// collector, or of another Prometheus.
var RelayLabels = promql.Labels{"ReplicaId", "WorkerId", "exported_pod", "exported_instance", "k8s_pod_name", "service_instance_id"}

// OnTarget lists the labels that join a scraped process' series with its "up". The pod
// is among them, since Kubernetes gives an address to one pod after another.
func (s Scheme) OnTarget() promql.Labels { return s.Identity.With(s.Pod, model.InstanceLabel) }

// ByReplica lists the labels of a replica.
func (s Scheme) ByReplica() promql.Labels { return s.ByDeployment().With(s.Pod, model.InstanceLabel) }

// ByEngine lists the labels of one data-parallel engine.
func (s Scheme) ByEngine() promql.Labels { return s.ByReplica().With(catalog.EngineLabel) }

// ReplicaKey is the same on all series of one replica of a deployment. A pod stays
// one replica when it comes back at another address.
func (s Scheme) ReplicaKey(series model.LabelSet) string {
	place := string(series[model.InstanceLabel])
	if pod := series[s.Pod]; pod != "" {
		place = string(pod) + ":" + address(series[model.InstanceLabel]).Port()
	}
	return place + Pick(series, RelayLabels).String()
}

func address(instance model.LabelValue) *url.URL { return &url.URL{Host: string(instance)} }

// ReplicaName returns the name of a series' pod, or else its address.
func (s Scheme) ReplicaName(series model.LabelSet) string {
	for _, name := range RelayLabels {
		if series[name] != "" {
			return string(series[name])
		}
	}
	return string(cmp.Or(series[s.Pod], series[model.InstanceLabel], series[model.JobLabel]))
}

// podName has the workload, the hash of a Deployment's pod template, and then a random
// suffix or a StatefulSet's ordinal. Kubernetes' hashes have no vowels, and hex has only a and e.
const podName = `(.+?)(?:-([^-iouy]{6,10}))?-(?:\w{5}|\d+)`

var podNamePattern = regexp.MustCompile("^" + podName + "$")

// WorkloadLabel is added by WithWorkload.
const WorkloadLabel model.LabelName = "workload"

// A Workload is what starts one pod in place of another, such as a Kubernetes Deployment.
// It ties a pod that has never answered to the model that it was meant to serve.
type Workload struct {
	// Name is that of the pods without their suffix or, for a target that is no pod, of its job.
	Name  string
	place model.Fingerprint
}

// WorkloadOf returns the workload of a series' target.
func (s Scheme) WorkloadOf(series model.LabelSet) Workload {
	w := Workload{string(series[model.JobLabel]), Pick(series, s.Identity).Fingerprint()}
	if parts := podNamePattern.FindStringSubmatch(string(series[s.Pod])); parts != nil {
		w.Name = parts[1]
	}
	return w
}

// WithWorkload adds WorkloadLabel to series that still have their job.
func (s Scheme) WithWorkload(expr string) string {
	return promql.ExtractLabel(promql.CopyLabel(expr, WorkloadLabel, model.JobLabel), WorkloadLabel, s.Pod, podName)
}

// OnWorkload lists the labels of a workload.
func (s Scheme) OnWorkload() promql.Labels { return s.Identity.With(WorkloadLabel) }

// RevisionOf returns what tells a replica's pod template from its workload's others, or "".
func (s Scheme) RevisionOf(series model.LabelSet) string {
	var fromName string
	if parts := podNamePattern.FindStringSubmatch(string(series[s.Pod])); parts != nil {
		fromName = parts[2]
	}
	return cmp.Or(string(series["pod_template_hash"]), string(series["controller_revision_hash"]), fromName)
}
