package query

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// Seen has series, with all their labels, for each replica that answered within a window.
func (w Writer) Seen(window string) string {
	return w.engineSeries(catalog.OutputTokens, func(term catalog.Term, scope promql.Selector) string {
		return promql.Over("last_over_time", window)(SelectorOf(term, "").And(scope).String())
	})
}

// OfTargets selects a metric that describes the engines' targets as a whole, such as "up".
func (w Writer) OfTargets(metric string) string { return w.Targets().Named(metric).String() }

// replicas has a 1 for each replica that answered within a window, with its pool and workload.
func (w Writer) replicas(window time.Duration) string {
	by := w.withPool(w.ByReplica()).With(deployment.WorkloadLabel)
	return promql.Group(by, w.WithWorkload(w.Roles.Mark(w.Seen(promql.Duration(window)))))
}

func (w Writer) serving() string {
	return w.Record("replica:booster_serving:info", "The replicas that answer.", w.replicas(w.Recent))
}

func (w Writer) known() string {
	return w.Record("replica:booster_known:info", "The replicas that answered in the last day.", w.replicas(deployment.Memory))
}

// KnownDeployments has a 1 for each deployment that answered in the last day, or has a replica that is down.
func (w Writer) KnownDeployments() string {
	return w.Record("deployment:booster_known:info", "The deployments that answered in the last day, or have a replica that is down.",
		promql.Group(w.ByDeployment(), promql.Or(w.known(), w.ReplicaUp())))
}

// failing has series for each target that does not answer. Our exporter has one for each of its engines.
func (w Writer) failing() string {
	if !w.ScrapesEngines() {
		return promql.Format("(%s == 0)", w.OfTargets(catalog.EngineUp))
	}
	return promql.Format("(%s == 0)", w.OfTargets(catalog.Up))
}

// ReplicaUp is 1 for each replica that answers, and 0 for one that did and whose scrapes now
// fail. As a rule it reads itself, to remember a replica for as long as it is down.
func (w Writer) ReplicaUp() string {
	const name = "replica:booster_engine:up"
	on, serving := w.OnTarget(), w.serving()
	if !w.ScrapesEngines() {
		serving = promql.Unless(serving, on, promql.Unless(w.failing(), on, promql.Format("%s == 1", w.OfTargets(catalog.EngineUp))))
	}
	down := promql.Format("0 * %s", promql.And(promql.First(on, w.previous(name), w.known()), on, w.failing()))
	return w.Record(name, "1 for a replica that answers. 0 for one that did and is now down, until its target is removed.",
		promql.Max(w.withPool(w.ByReplica()), promql.First(on, serving, down)))
}

// desired is empty if a selector picks out pods, since kube-state-metrics does not say what is wanted of those.
func (w Writer) desired() string {
	controllers := slices.DeleteFunc(slices.Clone(deployment.Controllers), func(c deployment.Controller) bool {
		return !w.Metrics[c.Metric] || w.Engines.Mentions(w.Pod, model.InstanceLabel)
	})
	return w.Record("workload:booster_desired_replicas:max", "From kube-state-metrics, if it is scraped.", deployment.Desired(controllers))
}

// asleep has the known replicas of the workloads that are scaled to zero, or were within a cold start's time.
func (w Writer) asleep() string {
	known, coldStart := w.known(), promql.Duration(deployment.LongestColdStart)
	asleep := []string{promql.And(known, deployment.OnControlled, promql.Format("%s == 0", promql.OverTime("min", coldStart, w.desired())))}
	for _, choice := range w.ScalingToZero {
		empty := w.Record("workload:booster_no_pods:info", "The workloads that have no target.",
			promql.Unless(promql.Group(w.OnWorkload(), known), w.OnWorkload(), w.WithWorkload(w.OfTargets(catalog.Up))))
		asleep = append(asleep, promql.And(w.Among(choice, known), w.OnWorkload(), promql.OverTime("max", coldStart, empty)))
	}
	return w.Record("replica:booster_asleep:info", "Those of workloads that are scaled to zero, or may be starting after that.", promql.Or(asleep...))
}

// ScaledToZero has a 1 for each deployment that is meant to have no replica, or may be starting after that.
func (w Writer) ScaledToZero() string { return promql.Group(w.ByDeployment(), w.asleep()) }

// Outage has a 1 for each deployment with a pool that is meant to serve and has no replica
// that does. It is the PromQL of deployment.PoolHistory.Outages.
func (w Writer) Outage() string {
	onWorkload, known := w.OnWorkload(), w.known()
	starting := w.WithWorkload(promql.Unless(w.failing(), w.OnTarget(), known))
	wanted := promql.And(known, onWorkload, starting)

	wanted = promql.Or(wanted, promql.And(known, deployment.OnControlled, promql.Format("%s > 0", w.desired())))
	wanted = promql.Unless(wanted, onWorkload, w.asleep())
	// A workload that serves another model now has not failed.
	replaced := promql.Unless(wanted, onWorkload, w.serving())

	pools := promql.Or(promql.Format("%s == 0", promql.Max(w.ByPool(), w.ReplicaUp())), promql.Unless(replaced, w.ByPool(), w.serving()))
	return w.Record("deployment:booster_outage:info", "The deployments with a pool that is meant to serve and has no replica that does.",
		promql.Group(w.ByDeployment(), pools))
}
