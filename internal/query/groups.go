package query

import (
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// ByPool lists the labels of a pool.
func (w Writer) ByPool() promql.Labels { return w.withPool(w.ByDeployment()) }

func (w Writer) withPool(names promql.Labels) promql.Labels {
	if w.Roles.Exist() {
		return names.With(deployment.PoolLabel)
	}
	return names
}

// ByReplica lists the labels of a replica, with those that tell apart the replicas on one page.
func (w Writer) ByReplica() promql.Labels {
	return w.Scheme.ByReplica().With(w.seen(deployment.RelayLabels)...)
}

// targets has one series for each target that answered lately, with its model and pool.
func (w Writer) targets() string {
	replicas := promql.Group(w.withPool(w.ByReplica()), w.Roles.Mark(w.Seen("15m")))
	return w.Record("replica:booster_target:info", "The model and the pool of each target that answered lately.",
		promql.Format("topk by %s (1, %s)", w.OnTarget().String(), replicas))
}

// withPools adds the pool's label to an engine's series.
func (w Writer) withPools(series string) string {
	if !w.Roles.Exist() || !w.ForRules {
		return w.Roles.Mark(series)
	}
	return promql.Format("(%s * on %s group_left (pool) %s)", series, w.OnTarget().String(), w.targets())
}

// PerDeployment adds up series for each deployment.
func (w Writer) PerDeployment(series string) string { return promql.Sum(w.ByDeployment(), series) }

// PerPool adds up series for each pool.
func (w Writer) PerPool(series string) string { return promql.Sum(w.ByPool(), w.withPools(series)) }

// PerReplica adds up series for each replica.
func (w Writer) PerReplica(series string) string { return promql.Sum(w.ByReplica(), series) }

// PerEngine adds up series for each data-parallel engine, and keeps its pool.
func (w Writer) PerEngine(series string) string {
	return promql.Sum(w.withPool(w.ByReplica().With(catalog.EngineLabel)), w.withPools(series))
}

// LargerPool returns for each deployment the larger of its pools' values. A request
// passes through both pools, and so counts once.
func (w Writer) LargerPool(perPool string) string {
	if !w.Roles.Exist() {
		return perPool
	}
	return promql.Max(w.ByDeployment(), perPool)
}

// Once adds up series for each deployment, without counting a request in both of its pools.
func (w Writer) Once(series string) string { return w.LargerPool(w.PerPool(series)) }

// Disaggregated has a 1 for each deployment with a prefill pool.
func (w Writer) Disaggregated() string {
	if !w.Roles.Exist() {
		return ""
	}
	pools := promql.Group(w.ByPool(), w.targets())
	return w.Record("deployment:booster_disaggregated:info", "The deployments with a prefill pool.",
		promql.Format("(count by %s (%s) > 1)", w.ByDeployment().String(), pools))
}

// AtPrefill adds up series for each deployment, from its prefill pool alone if it has one.
func (w Writer) AtPrefill(series string) string {
	if !w.Roles.Exist() {
		return w.PerDeployment(series)
	}
	// The other pool has no pool label, and nor has a deployment's series.
	return w.PerDeployment(promql.Unless(w.withPools(series), w.ByPool(), w.Disaggregated()))
}

// Among keeps the series of an expression that belong to the chosen deployments.
func (w Writer) Among(choice deployment.Choice, expr string) string {
	if len(choice.Only) > 0 {
		expr = promql.And(expr, w.ByDeployment(), w.deployments(choice.Only))
	}
	for _, other := range choice.Except {
		expr = promql.Unless(expr, w.ByDeployment(), w.deployments(other))
	}
	return expr
}

// deployments has series for the deployments that match a selector and have served lately.
func (w Writer) deployments(matching promql.Selector) string {
	if known := w.known(); model.LegacyValidation.IsValidMetricName(known) {
		return matching.Named(known).String()
	}
	w.Engines = w.Engines.And(matching)
	return w.Seen(promql.Duration(deployment.Memory))
}
