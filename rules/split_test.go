package rules_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/rulefmt"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/inventory"
	"gpubooster/rules"
)

const perModelObjectives = `
objectives: {itl_p95: off}
models:
  'org/small "v1.5" {{ x }}': {objectives: {ttft_p95: 100ms, throughput: 2000, error_ratio: 1%}}
  batch: {objectives: {ttft_p95: off, ttft_p99: 7s, cache_hit_ratio: off, abandoned_ratio: 2%}}
`

type promtoolFile struct {
	RuleFiles []string    `yaml:"rule_files"`
	Interval  string      `yaml:"evaluation_interval"`
	Order     []string    `yaml:"group_eval_order"`
	Tests     []yaml.Node `yaml:"tests"`
}

// splitTests writes a test file for each alert, and returns their paths.
// promtool evaluates a whole rule file at each step of each case, so only the
// first alert gets every rule, and the others those that they need.
func splitTests(t *testing.T, set *rules.Set, dir string) (paths []string) {
	t.Helper()
	var text strings.Builder
	var whole promtoolFile
	if err := set.WriteTests(&text, ""); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(text.String()), &whole); err != nil {
		t.Fatal(err)
	}
	cases := map[string][]yaml.Node{}
	for _, node := range whole.Tests {
		var c struct{ Name string }
		if err := node.Decode(&c); err != nil {
			t.Fatal(err)
		}
		alert, _, _ := strings.Cut(c.Name, " ")
		cases[alert] = append(cases[alert], node)
	}
	all := recordsFirst(t, set)
	for _, g := range all {
		for i := range g.Rules {
			g.Rules[i].Expr = strings.TrimSpace(g.Rules[i].Expr) // The encoder garbles a leading indent in a list.
		}
	}
	for i, alert := range slices.Sorted(maps.Keys(cases)) {
		groups, part := all, whole
		if i > 0 {
			groups = neededBy(alert, all)
		}
		part.RuleFiles, part.Tests = []string{alert + ".yml"}, cases[alert]
		paths = append(paths, filepath.Join(dir, alert+"_test.yml"))
		save(t, filepath.Join(dir, part.RuleFiles[0]), rulefmt.RuleGroups{Groups: groups})
		save(t, paths[i], part)
	}
	return paths
}

// neededBy returns the groups with only an alert and the records that it reads,
// which come before their readers.
func neededBy(alert string, all []rulefmt.RuleGroup) []rulefmt.RuleGroup {
	groups, expressions := slices.Clone(all), ""
	for i, g := range slices.Backward(all) {
		groups[i].Rules = nil
		for _, r := range slices.Backward(g.Rules) {
			if r.Alert == alert || r.Record != "" && strings.Contains(expressions, r.Record) {
				groups[i].Rules, expressions = slices.Insert(groups[i].Rules, 0, r), expressions+r.Expr
			}
		}
	}
	return groups
}

func save[T promtoolFile | rulefmt.RuleGroups](t *testing.T, path string, content T) {
	t.Helper()
	text, err := yaml.Marshal(content)
	if err == nil {
		err = os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestSplitTestsLoseNoCaseAndNoRecord(t *testing.T) {
	set, cases := generate(t, perModelObjectives, inventory.Expected()), 0
	dir := t.TempDir()
	for _, path := range splitTests(t, set, dir) {
		tests, err := os.ReadFile(path)
		text, ruleErr := os.ReadFile(strings.Replace(path, "_test.yml", ".yml", 1))
		if err != nil || ruleErr != nil {
			t.Fatal(err, ruleErr)
		}
		cases += strings.Count(string(tests), "- name: ")
		for _, name := range regexp.MustCompile(`\w+:booster_\w+:\w+`).FindAllString(string(text), -1) {
			if !strings.Contains(string(text), "record: "+name+"\n") {
				t.Errorf("%s lacks %s", path, name)
			}
		}
	}
	var whole strings.Builder
	if err := set.WriteTests(&whole, "rules.yml"); err != nil {
		t.Fatal(err)
	}
	if want := strings.Count(whole.String(), "- name: "); cases != want {
		t.Errorf("the parts have %d cases, and the whole %d", cases, want)
	}
}
