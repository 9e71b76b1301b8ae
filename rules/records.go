package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/rulefmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// Record implements query.Recorder.
func (g *generator) Record(name, comment, expr string) string {
	return g.addRecord(name, comment, expr, nil)
}

// Previous implements query.Recorder.
func (*generator) Previous(name string) string { return name }

// addRecord adds a recording rule, once, and returns its name. Those that it reads have been added before it.
func (g *generator) addRecord(name, comment, expr string, labels model.LabelSet) string {
	r := rule{rulefmt.Rule{Record: name, Expr: expr, Labels: plain(labels)}, comment}
	isSame := func(other rule) bool {
		return other.Record == name && (labels == nil || other.Expr == expr && maps.Equal(other.Labels, r.Labels))
	}
	if !slices.ContainsFunc(g.records, isSame) {
		g.records = append(g.records, r)
	}
	return name
}

// addLateRecord adds a rule that comes after all those of addRecord.
func (g *generator) addLateRecord(name, expr string) string {
	if !slices.ContainsFunc(g.lateRecords, func(r rule) bool { return r.Record == name }) {
		g.lateRecords = append(g.lateRecords, rule{Record: name, Expr: expr})
	}
	return name
}

// expressions returns those of the alerts.
func (g *generator) expressions() (all []string) {
	for _, a := range g.alerts {
		all = append(all, a.expr)
	}
	return all
}

// recordsReadBy returns the records that some expressions read, even through another record.
func (g *generator) recordsReadBy(expressions []string) []rule {
	var text strings.Builder
	text.WriteString(strings.Join(expressions, " ") + " ")
	var used []rule
	for _, r := range slices.Backward(slices.Concat(g.records, g.lateRecords)) {
		if strings.Contains(text.String(), r.Record) {
			text.WriteString(r.Expr + " ")
			used = append(used, r)
		}
	}
	slices.Reverse(used)
	return used
}

// plain returns labels as Prometheus' rule files hold them.
func plain(labels model.LabelSet) map[string]string {
	set := map[string]string{}
	for name, value := range labels {
		set[string(name)] = string(value)
	}
	return set
}

var rate5m = promql.Over("rate", "5m")

func (g *generator) replicas() string {
	return g.Record("deployment:booster_replicas:count", "Replicas, up or down.", promql.Aggregate("count", g.ByDeployment(), g.ReplicaUp()))
}

// queue leaves out the requests that wait for a moment between two steps.
func (g *generator) queue() string {
	median := func(selector string) string { return fmt.Sprintf("quantile_over_time(0.5, %s[5m])", selector) }
	return g.Record("deployment:booster_queued_requests:median5m", "The requests that waited for capacity for most of five minutes.",
		g.PerDeployment(g.Series(catalog.QueuedRequests, median)))
}

// all joins conditions. The value is that of the first.
func all(conditions ...string) string { return strings.Join(conditions, " and ") }
