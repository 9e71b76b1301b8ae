package dashboards_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/common/model"

	"gpubooster/dashboards"
	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
)

func loadConfig(t *testing.T, yaml string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "booster.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// generate returns the dashboards of a configuration, fitted to a server if one is given.
func generate(t *testing.T, yaml string, fitTo *grafanatest.Grafana) []grafanatest.Board {
	t.Helper()
	cfg := loadConfig(t, yaml)
	if fitTo != nil {
		cfg.Prometheus.URL = fitTo.URL
	}
	client, scope, err := inventory.Connect(cfg)
	w := query.Writer{Inventory: inventory.Expected(), Scope: scope}
	if err == nil && fitTo != nil {
		w.Inventory, err = inventory.Read(t.Context(), client, scope, timespan.Span{From: model.Time(fitTo.From.UnixMilli()), To: model.Time(fitTo.To.UnixMilli())})
	}
	if err != nil {
		t.Fatal(err)
	}
	all, err := dashboards.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	return grafanatest.Parse(t, all)
}
