package backtest_test

import (
	"slices"
	"strings"
	"testing"

	"gpubooster/rules/backtest"
)

func TestLoadAccepts(t *testing.T) {
	const plain = "groups:\n- name: g\n  rules:\n  - alert: A\n    expr: up == 0\n"
	resource := func(name string) string {
		return "{apiVersion: monitoring.coreos.com/v1, kind: PrometheusRule, metadata: {name: " + name + ", namespace: prod}, " +
			"spec: {groups: [{name: g, partial_response_strategy: warn, rules: [{alert: A, expr: 1}]}]}}"
	}
	for text, want := range map[string][]string{
		plain: {"f"},
		"\ufeff---\r\n" + strings.ReplaceAll(plain, "\n", "\r\n") + "---\r\n": {"f"},
		plain + "---\n" + plain:                                             {"f (document at line 1)", "f (document at line 7)"},
		"kind: Service\nspec: {ports: []}\n---\n" + resource("a"):           {"f (spec of prod/a)"},
		"kind: List\nitems: [" + resource("a") + ", " + resource("b") + "]": {"f (spec of prod/a)", "f (spec of prod/b)"},
	} {
		rules, err := backtest.Load("f", []byte(text))
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		var names []string
		for _, file := range rules.Files {
			if names = append(names, file.Name); len(file.Groups) != 1 || file.Groups[0].Rules[0].Alert != "A" {
				t.Errorf("%q gave %+v", text, file)
			}
		}
		if !slices.Equal(names, want) {
			t.Errorf("%q gave %q, want %q", text, names, want)
		}
	}
}

func TestLoadRefuses(t *testing.T) {
	for want, text := range map[string]string{
		"f has no rules":       "# empty\n",
		"PrometheusRule":       "kind: ConfigMap\n",
		"f:1: expected YAML":   "- alert: A\n",
		"field evry not found": "groups: [{name: g, evry: 1m}]",
		"f: 5:11":              "groups:\n- name: g\n  rules:\n  - alert: A\n    expr: rate(\n",
		`label "a"`:            oneGroup(`{alert: A, expr: up, labels: {a: "{{ nope }}"}}`),
		"f: yaml: line":        "groups:\n\t- name: g\n",
		"over 8 MiB":           strings.Repeat("#", 8<<20+1),
	} {
		if _, err := backtest.Load("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
