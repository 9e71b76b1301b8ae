package manual

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"

	"gpubooster/internal/config"
)

const chart = "deploy/helm/gpu-booster"

var update = flag.Bool("update", false, "write the generated files")

//go:generate go test -run TestManifestsAreCurrent . -update

func TestManifestsAreCurrent(t *testing.T) {
	rules := func(flags ...string) string {
		return output(t, ours(t, append([]string{"booster-analyze", "rules", "--out=-"}, flags...)...))
	}
	reporting, dashboards := rules("--reporting-only"), recordedDashboards(t)
	generated := map[string]string{
		"deploy/prometheus_rules.reporting.yml":           reporting,
		"deploy/kubernetes/prometheusrule.yaml":           rules("--format=kubernetes"),
		"deploy/kubernetes/prometheusrule.reporting.yaml": rules("--format=kubernetes", "--reporting-only"),
		"deploy/kubernetes/dashboards.yaml":               dashboardConfigMaps(t, dashboards),
		chart + "/files/rules.reporting.yml":              reporting,
		// The chart replaces these addresses.
		chart + "/files/rules.yml": rules("--runbook-url=https://runbook.invalid", "--page-url=https://page.invalid", "--grafana-url=https://grafana.invalid"),
	}
	for file, text := range dashboards {
		generated[chart+"/files/dashboards/"+file] = text + "\n"
	}
	requireCurrent(t, generated, "make generate")
}

// requireCurrent compares files with their texts, or with -update writes them.
func requireCurrent(t *testing.T, generated map[string]string, command string) {
	t.Helper()
	for file, want := range generated {
		if *update {
			check(t, os.WriteFile(filepath.Join(root, file), []byte(want), 0o644))
		}
		if string(read(t, file)) != want {
			t.Errorf("%s is out of date; run %s", file, command)
		}
	}
}

// recordedDashboards returns the default dashboards by file name, each on one line.
func recordedDashboards(t *testing.T) map[string]string {
	t.Helper()
	dir, dashboards := t.TempDir(), map[string]string{}
	output(t, ours(t, "booster-analyze", "dashboards", "--series=recorded", "--out-dir", dir))
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		dashboard, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		check(t, err)
		var compact bytes.Buffer
		check(t, json.Compact(&compact, dashboard))
		dashboards[entry.Name()] = compact.String()
	}
	return dashboards
}

// dashboardConfigMaps gives each dashboard its own, since kubectl apply keeps a
// copy in an annotation of at most 256 KiB.
func dashboardConfigMaps(t *testing.T, dashboards map[string]string) string {
	t.Helper()
	type metadata struct {
		Name   string
		Labels map[string]string
	}
	type configMap struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   metadata
		Data       map[string]string
	}
	text := bytes.NewBufferString("# Written by \"make generate\". Grafana's sidecar loads ConfigMaps with this label.\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	for _, file := range slices.Sorted(maps.Keys(dashboards)) {
		name := file[:len(file)-len(".json")] + "-dashboard"
		check(t, encoder.Encode(configMap{"v1", "ConfigMap", metadata{name, map[string]string{"grafana_dashboard": "1"}}, map[string]string{file: dashboards[file]}}))
	}
	check(t, encoder.Close())
	return text.String()
}

func TestDeployedConfigurationsLoad(t *testing.T) {
	for _, file := range sources(t) {
		if path.Base(file) == "booster.yaml" && path.Dir(file) != "." {
			_, err := config.Load(filepath.Join(root, file))
			check(t, err)
		}
	}
}
