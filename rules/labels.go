package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/config"
	"gpubooster/internal/promql"
)

// ownLabels returns those that an alert has with no configuration.
func (a alert) ownLabels() model.LabelSet {
	own := a.labels.Merge(model.LabelSet{config.SeverityLabel: model.LabelValue(a.severity), config.ComponentLabel: model.LabelValue(a.component)})
	// Latencies with unlike budgets have a rule each, which promtool takes for duplicates unless their labels differ.
	isOfOneLatency := len(a.goals) > 0 && !slices.ContainsFunc(a.goals, func(o goal) bool { return !o.Figure.IsLatency() || o.Name() != a.goals[0].Name() })
	if isOfOneLatency && strings.HasSuffix(a.name, "Burn") {
		own[slaLabel] = model.LabelValue(a.goals[0].Name())
	}
	return own
}

// labels returns a template for each label of an alert's rule.
func (g *generator) labels(a alert) map[string]string {
	names := a.ownLabels().Merge(g.cfg.Alerts.Labels)
	for _, o := range g.cfg.Alerts.Overrides {
		names = names.Merge(o.Labels)
	}
	templates := map[string]string{}
	for name := range names {
		if text := g.label(a, name); text != "" {
			templates[string(name)] = text
		}
	}
	return templates
}

// label returns a template for the value of one label. An override that matches on
// a deployment becomes a branch of it, so that no rule is repeated.
func (g *generator) label(a alert, name model.LabelName) string {
	otherwise := a.ownLabels().Merge(g.cfg.Alerts.Labels)[name]
	text := literal(otherwise)
	for _, o := range slices.Backward(g.cfg.Alerts.Overrides) {
		value, setsIt := o.Labels[name]
		onDeployment, mayMatch := a.match(o.Match)
		switch {
		case !setsIt || !mayMatch || literal(value) == text:
		case len(onDeployment) == 0:
			text = literal(value)
		default:
			text = fmt.Sprintf("{{ if %s }}%s{{ else }}%s{{ end }}", condition(onDeployment), literal(value), text)
		}
	}
	return text
}

// match decides the matchers on what is known of an alert now. It returns those that only a firing can decide.
func (a alert) match(matchers promql.Selector) (onDeployment promql.Selector, mayMatch bool) {
	known := a.ownLabels().Merge(model.LabelSet{model.AlertNameLabel: model.LabelValue(a.name)})
	for _, m := range matchers {
		value, isKnown := known[model.LabelName(m.Name)]
		if !isKnown {
			onDeployment = append(onDeployment, m)
		} else if !promql.Accepts(m, value) {
			return nil, false
		}
	}
	return onDeployment, a.subject != aHost || len(onDeployment) == 0
}

// condition writes matchers as a test in a template.
func condition(matchers promql.Selector) string {
	var tests []string
	for _, m := range matchers {
		if m.Type == labels.MatchEqual {
			tests = append(tests, fmt.Sprintf("eq $labels.%s %q", m.Name, m.Value))
		} else {
			tests = append(tests, fmt.Sprintf("match %q $labels.%s", "^"+m.Value+"$", m.Name))
		}
	}
	if len(tests) == 1 {
		return tests[0]
	}
	return "and (" + strings.Join(tests, ") (") + ")"
}

// literal returns a template that gives a text as it is.
func literal(text model.LabelValue) string {
	if strings.ContainsAny(string(text), "{}") {
		return fmt.Sprintf("{{ %q }}", text)
	}
	return string(text)
}
