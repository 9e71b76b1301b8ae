package backtest

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/promql"

	"github.com/prometheus/common/model"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/rulefmt"
	promengine "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	promrules "github.com/prometheus/prometheus/rules"
)

// alertSeries are the names under which Prometheus stores the state of alerts.
var alertSeries = []string{"ALERTS", "ALERTS_FOR_STATE"}

// A group is a rule group.
type group struct {
	interval, offset time.Duration
	limit            int
	rules            []*rule
}

// A rule is a recording or alerting rule and its progress through history.
type rule struct {
	rulefmt.Rule

	group *group
	// state is Prometheus' own rule. It is handed the result of each query.
	state promrules.Rule
	// constants are labels to put on that result first.
	constants labels.Labels

	inputs []*input
	// instantOnly says that a range query would answer otherwise than one
	// instant query a step.
	instantOnly bool
	// next is the time of the next evaluation.
	next model.Time

	// output holds what the rule has written, if another reads it.
	output *output
	// open and ended are the firings of an alert.
	open  map[*promrules.Alert]struct{}
	ended []firing

	failures     int
	firstFailure error
}

// An input is a selector in a rule's expression.
type input struct {
	selector promql.Selector
	// reach is how long before an evaluation its oldest sample may be.
	reach time.Duration
	// writers are the rules that may write what it selects.
	writers []*rule
	// fetched says that the server may have series for it, and found that it had.
	fetched, found bool
}

// A firing is an alert that fired from the first time to the second.
type firing struct {
	labels     labels.Labels
	start, end time.Time
}

func newRule(g *group, groupLabels map[string]string, spec rulefmt.Rule) *rule {
	r := &rule{Rule: spec, group: g, next: model.Latest}
	// Prometheus prints the expression and parses a template for every label at
	// every evaluation, which would take most of a backtest's time.
	var brief parser.Expr = &parser.NumberLiteral{}
	own := promrules.FromMaps(groupLabels, spec.Labels)
	if spec.Record != "" {
		r.state = promrules.NewRecordingRule(spec.Record, brief, own)
		return r
	}
	if !strings.Contains(own.String(), "{{") {
		r.constants, own = own, labels.EmptyLabels()
	}
	r.state = promrules.NewAlertingRule(spec.Alert, brief, time.Duration(spec.For), time.Duration(spec.KeepFiringFor),
		own, labels.EmptyLabels(), labels.EmptyLabels(), "", true, promslog.NewNopLogger())
	return r
}

func (r *rule) name() string { return cmp.Or(r.Alert, r.Record) }

// mayWrite reports whether a selector could match a series that r writes.
func (r *rule) mayWrite(s promql.Selector) bool {
	if r.Record != "" {
		return allows(s, model.MetricNameLabel, r.Record)
	}
	return allows(s, model.AlertNameLabel, r.Alert) &&
		slices.ContainsFunc(alertSeries, func(name string) bool { return allows(s, model.MetricNameLabel, name) })
}

// allows reports whether the matchers of s on a label all accept the value.
func allows(s promql.Selector, label, value string) bool {
	return !slices.ContainsFunc(s, func(m *labels.Matcher) bool { return m.Name == label && !m.Matches(value) })
}

// writers returns the rules whose series r may read.
func (r *rule) writers() (all []*rule) {
	for _, in := range r.inputs {
		for _, w := range in.writers {
			if !slices.Contains(all, w) {
				all = append(all, w)
			}
		}
	}
	return all
}

// startAt moves the first evaluation to the first multiple of the interval from t on.
func (r *rule) startAt(t model.Time) {
	step := model.Time(r.group.interval.Milliseconds())
	r.next = (t + step - 1) / step * step
}

// withConstants returns a series of the query's result as the state expects it.
func (r *rule) withConstants(series labels.Labels) labels.Labels {
	if r.constants.IsEmpty() {
		return series
	}
	b := labels.NewBuilder(series)
	r.constants.Range(func(l labels.Label) { b.Set(l.Name, l.Value) })
	return b.Labels()
}

// step does the next evaluation, given the result or the error of its query.
// Queries in label templates go to ask.
func (r *rule) step(ctx context.Context, result promengine.Vector, err error, ask promrules.QueryFunc) {
	at := r.next
	r.next = at.Add(r.group.interval)
	if err == nil {
		answered := false
		result, err = r.state.Eval(ctx, r.group.offset, at.Time(), func(ctx context.Context, q string, t time.Time) (promengine.Vector, error) {
			if answered {
				return ask(ctx, q, t)
			}
			answered = true
			return result, nil
		}, nil, r.group.limit)
	}
	if err != nil {
		r.failures++
		r.firstFailure = cmp.Or(r.firstFailure, err)
	} else if r.output != nil {
		r.output.write(at.Add(-r.group.offset), result)
	}
	if alerting, ok := r.state.(*promrules.AlertingRule); ok {
		r.follow(alerting, at.Time())
	}
}

// follow notes which alerts fire after the evaluation at t, and which have ended.
func (r *rule) follow(alerting *promrules.AlertingRule, t time.Time) {
	open := map[*promrules.Alert]struct{}{}
	alerting.ForEachActiveAlert(func(a *promrules.Alert) {
		if a.State == promrules.StateFiring {
			open[a] = struct{}{}
		}
	})
	for a := range r.open {
		if _, still := open[a]; !still {
			r.ended = append(r.ended, firing{a.Labels, a.FiredAt, t})
		}
	}
	r.open = open
}
