package rules_test

import (
	"net/url"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/template"

	"gpubooster/internal/inventory"
)

const routing = `
alerts:
  runbook_url: https://git.example/runbook.md
  page_url: https://booster.example/prefix/
  grafana_url: https://grafana.example
  labels: {team: inference, note: '{{ printf "%d" 1 }} {'}
  overrides:
    - {match: {namespace: staging, model: 'a "b" *'}, labels: {severity: info, team: research}}
    - {match: {namespace: staging}, labels: {severity: warning, muted: "true"}}
    - {match: {component: gpu}, labels: {team: hardware}}
    - {match: {severity: critical}, labels: {severity: page}}
`

// fire returns an alert's labels and annotations as Prometheus expands them for a series.
func fire(t *testing.T, alerts []rulefmt.Rule, name string, series map[string]string) map[string]string {
	t.Helper()
	rule := alerts[slices.IndexFunc(alerts, func(r rulefmt.Rule) bool { return r.Alert == name })]
	expanded := map[string]string{}
	for _, templates := range []map[string]string{rule.Labels, rule.Annotations} {
		for key, text := range templates {
			data := template.AlertTemplateData(series, nil, "", promql.Sample{})
			value, err := template.NewTemplateExpander(t.Context(), "{{$labels := .Labels}}{{$value := .Value}}"+text, name, data, 0, nil, nil, nil).Expand()
			if err != nil {
				t.Fatal(err)
			}
			expanded[key] = value
		}
	}
	return expanded
}

func TestTheFirstMatchingOverrideSetsEachLabel(t *testing.T) {
	alerts := alertsOf(t, generate(t, routing, inventory.Expected()))
	for _, c := range []struct {
		alert, model, namespace string
		// want is the severity, the team and "muted".
		want [3]string
	}{
		{"ModelDown", "m", "prod", [3]string{"page", "inference", ""}},
		{"ModelDown", "m", "staging-2", [3]string{"page", "inference", ""}},
		{"ModelDown", "m", "staging", [3]string{"warning", "inference", "true"}},
		{"ModelDown", `a "b" c`, "staging", [3]string{"info", "research", "true"}},
		{"ModelDown", `not a "b" c`, "staging", [3]string{"warning", "inference", "true"}},
		{"EngineDown", "m", "prod", [3]string{"warning", "inference", ""}},
		{"GPULost", "", "", [3]string{"page", "hardware", ""}},
	} {
		got := fire(t, alerts, c.alert, map[string]string{"model_name": c.model, "namespace": c.namespace})
		if [3]string{got["severity"], got["team"], got["muted"]} != c.want || got["note"] != `{{ printf "%d" 1 }} {` {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestLinksNameTheDeployment(t *testing.T) {
	const model = "org/a b&c=d#e+f"
	got := fire(t, alertsOf(t, generate(t, routing, inventory.Expected())), "HighTTFT", map[string]string{"model_name": model, "namespace": "a&b"})
	for name, want := range map[string]url.URL{
		"runbook_url":   {Scheme: "https", Host: "git.example", Path: "/runbook.md", Fragment: "highttft"},
		"page_url":      {Scheme: "https", Host: "booster.example", Path: "/prefix/deployment", RawQuery: url.Values{"model": {model}, "namespace": {"a&b"}}.Encode()},
		"dashboard_url": {Scheme: "https", Host: "grafana.example", Path: "/d/gpu-booster-overview", RawQuery: url.Values{"var-model": {model}, "var-namespace": {"a&b"}}.Encode()},
	} {
		if diff := cmp.Diff(want.String(), got[name]); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestNoLinkWithoutAnAddress(t *testing.T) {
	for _, a := range alertsOf(t, generate(t, "", inventory.Expected())) {
		if len(a.Annotations) != 2 {
			t.Errorf("%s has more than a summary and a description: %q", a.Alert, a.Annotations)
		}
	}
}
