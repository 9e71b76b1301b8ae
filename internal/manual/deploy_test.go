package manual

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"gpubooster/internal/config"
)

var update = flag.Bool("update", false, "write the generated files")

//go:generate go test -run TestManifestsAreCurrent . -update

func TestManifestsAreCurrent(t *testing.T) {
	for file, want := range map[string]string{
		"deploy/kubernetes/prometheusrule.yaml": output(t, ours(t, "booster-analyze", "rules", "--format=kubernetes", "--out=-")),
		"deploy/kubernetes/dashboards.yaml":     dashboardConfigMaps(t),
	} {
		if *update {
			check(t, os.WriteFile(filepath.Join(root, file), []byte(want), 0o644))
		}
		if string(read(t, file)) != want {
			t.Errorf("%s is out of date; run make generate", file)
		}
	}
}

// dashboardConfigMaps gives each dashboard its own, since kubectl apply keeps a
// copy in an annotation of at most 256 KiB.
func dashboardConfigMaps(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	output(t, ours(t, "booster-analyze", "dashboards", "--out-dir", dir))
	entries, err := os.ReadDir(dir)
	check(t, err)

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
	for _, entry := range entries {
		file := entry.Name()
		dashboard, err := os.ReadFile(filepath.Join(dir, file))
		check(t, err)
		var compact bytes.Buffer
		check(t, json.Compact(&compact, dashboard))
		name := file[:len(file)-len(".json")] + "-dashboard"
		check(t, encoder.Encode(configMap{"v1", "ConfigMap", metadata{name, map[string]string{"grafana_dashboard": "1"}}, map[string]string{file: compact.String()}}))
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
