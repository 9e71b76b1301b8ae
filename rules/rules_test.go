package rules_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/prometheus/model/rulefmt"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/config"
	"gpubooster/internal/files"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
	"gpubooster/rules"
)

var update = flag.Bool("update", false, "write the generated files")

//go:generate go test -run TestDefaultFileIsCurrent . -update

func TestDefaultFileIsCurrent(t *testing.T) {
	const path = "../deploy/prometheus_rules.yml"
	set := generate(t, "", inventory.Expected()).Alerting()
	if *update {
		if err := files.Replace(path, set.Write); err != nil {
			t.Fatal(err)
		}
	}
	var want strings.Builder
	if err := set.Write(&want); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	if diff := cmp.Diff(want.String(), string(got)); err != nil || diff != "" {
		t.Errorf("%s is out of date; run make generate (%v)\n%s", path, err, diff)
	}
}

// generate returns the rules for the text of a booster.yaml.
func generate(t *testing.T, configuration string, found *query.Inventory) *rules.Set {
	t.Helper()
	path := filepath.Join(t.TempDir(), "booster.yaml")
	if err := os.WriteFile(path, []byte(configuration), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	w, err := inventory.Writer(cfg, found)
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func groupsOf(t *testing.T, set *rules.Set) []rulefmt.RuleGroup {
	t.Helper()
	var text strings.Builder
	var file rulefmt.RuleGroups
	if err := set.Write(&text); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(text.String()), &file); err != nil {
		t.Fatal(err)
	}
	return file.Groups
}

// recordsFirst returns the groups in the order in which the tests evaluate them.
func recordsFirst(t *testing.T, set *rules.Set) []rulefmt.RuleGroup {
	t.Helper()
	groups := groupsOf(t, set)
	i := slices.IndexFunc(groups, func(g rulefmt.RuleGroup) bool { return g.Name == "gpu-booster.records" })
	groups[0], groups[i] = groups[i], groups[0]
	return groups
}

func alertsOf(t *testing.T, set *rules.Set) (alerts []rulefmt.Rule) {
	t.Helper()
	for _, g := range groupsOf(t, set) {
		alerts = append(alerts, slices.DeleteFunc(g.Rules, func(r rulefmt.Rule) bool { return r.Alert == "" })...)
	}
	return alerts
}

func TestTheFiveNamedAlertsComeFirst(t *testing.T) {
	var got []string
	for _, r := range groupsOf(t, generate(t, "", inventory.Expected()))[0].Rules {
		got = append(got, strings.TrimSpace(strings.Join([]string{r.Alert, r.Labels["severity"], r.Labels["component"], r.Labels["sla"]}, " ")))
	}
	want := []string{
		"HighTTFT critical engine", "LowThroughput critical engine throughput", "LowKVHitRate warning cache cache_hit_ratio",
		"HighGPUUsage warning gpu", "HighGPUMemory critical gpu",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEveryAlertHasARunbookEntry(t *testing.T) {
	runbook, err := os.ReadFile("../docs/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	var entries, names []string
	for _, m := range regexp.MustCompile(`(?m)^### (\w+)`).FindAllStringSubmatch(string(runbook), -1) {
		entries = append(entries, m[1])
	}
	for _, a := range alertsOf(t, generate(t, "models: {a: {objectives: {abandoned_ratio: 2%}}}", inventory.Expected())) {
		names = append(names, a.Alert)
	}
	if diff := cmp.Diff(slices.Compact(names), entries); diff != "" {
		t.Errorf("alerts (-) and runbook entries (+) differ:\n%s", diff)
	}
}

func TestRecordsComeBeforeTheirReadersAndAllAreRead(t *testing.T) {
	recorded := regexp.MustCompile(`\w+:booster_\w+:\w+`)
	read := map[string]bool{}
	for _, g := range recordsFirst(t, generate(t, "", inventory.Expected())) {
		for _, r := range g.Rules {
			if _, twice := read[r.Record]; twice && len(r.Labels) == 0 {
				t.Errorf("%s is recorded twice", r.Record)
			}
			if r.Record != "" {
				read[r.Record] = strings.HasPrefix(g.Name, "gpu-booster.history")
			}
			for _, name := range recorded.FindAllString(r.Expr, -1) {
				if _, known := read[name]; !known {
					t.Errorf("%s%s reads %s before it is recorded", r.Alert, r.Record, name)
				}
				read[name] = true
			}
		}
	}
	for name, isRead := range read {
		if !isRead {
			t.Errorf("nothing reads %s", name)
		}
	}
}

func alertingLines(t *testing.T, configuration string) []string {
	t.Helper()
	var text strings.Builder
	if err := generate(t, configuration, inventory.Expected()).Alerting().Write(&text); err != nil {
		t.Fatal(err)
	}
	return slices.Collect(strings.Lines(text.String()))
}

func TestTheDefaultFileIsShortEnoughToReview(t *testing.T) {
	if n := len(alertingLines(t, "")); n > 700 {
		t.Errorf("it has %d lines", n)
	}
}

func TestAnOverrideChangesFewLines(t *testing.T) {
	for objective, most := range map[string]int{"ttft_p95: 1s": 10, "itl_p95: 1s": 10, "error_ratio: 1%": 4, "availability: 99%": 4} {
		changed := alertingLines(t, "models: {a: {objectives: {"+objective+"}}}")
		for _, line := range alertingLines(t, "") {
			if i := slices.Index(changed, line); i >= 0 {
				changed = slices.Delete(changed, i, i+1)
			}
		}
		if len(changed) == 0 || len(changed) > most {
			t.Errorf("%s: %d lines are new, want 1 to %d:\n%s", objective, len(changed), most, strings.Join(changed, ""))
		}
	}
}

func TestAlertsThatCouldNeverFireAreNamedAndLeftOut(t *testing.T) {
	for configuration, want := range map[string]rules.Silent{
		"objectives: {ttft_p95: off, itl_p95: off, queue_time_p95: 3h}": {
			"LatencyBudgetFastBurn", "the replicas have no bucket edge at or above the queue_time_p95 target of 10,800 s",
		},
		"objectives: {error_ratio: off}":  {"ErrorBudgetSlowBurn", "no objective sets error_ratio"},
		"gpus: {reserved_memory: 98%}":    {"HighGPUMemory", "gpus.reserved_memory, 98%, leaves no room for a reading that is clearly higher"},
		"objectives: {availability: off}": {"AvailabilityBudgetFastBurn", "no objective sets availability"},
	} {
		set := generate(t, configuration, inventory.Expected())
		if !slices.Contains(set.Silent, want) {
			t.Errorf("%s: got %q, want %q", configuration, set.Silent, want)
		}
		if slices.ContainsFunc(alertsOf(t, set), func(r rulefmt.Rule) bool { return r.Alert == want.Alert }) {
			t.Errorf("%s: %s is in the file", configuration, want.Alert)
		}
	}
}

func TestKubernetesSpecIsTheRuleFile(t *testing.T) {
	set := generate(t, "", inventory.Expected())
	meta := rules.Metadata{Name: "slo", Namespace: "llm", Labels: map[string]string{"release": "true"}}
	var text strings.Builder
	if err := set.WriteKubernetes(&text, meta); err != nil {
		t.Fatal(err)
	}
	var got struct {
		Kind     string
		Metadata rules.Metadata
		Spec     rulefmt.RuleGroups
	}
	if err := yaml.Unmarshal([]byte(text.String()), &got); err != nil || got.Kind != "PrometheusRule" {
		t.Fatalf("kind %q, error %v", got.Kind, err)
	}
	if diff := cmp.Diff(meta, got.Metadata) + cmp.Diff(groupsOf(t, set), got.Spec.Groups); diff != "" {
		t.Error(diff)
	}
}

func TestCasesThatNoSeriesFitAreNamed(t *testing.T) {
	for selector, want := range map[string]int{`namespace=~"prod-[a-z]+",pod!=""`: 0, `instance="only:8000"`: 6} {
		set := generate(t, "prometheus: {selector: '"+selector+"'}", inventory.Expected())
		var text strings.Builder
		if err := set.WriteTests(&text, "rules.yml"); err != nil {
			t.Fatal(err)
		}
		if left := strings.Count(text.String(), "# Left out"); left != want {
			t.Errorf("%s: %d cases are left out, want %d", selector, left, want)
		}
	}
}
