package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpubooster/internal/cli"
)

func TestDemoReportsAndLeavesItsFiles(t *testing.T) {
	t.Parallel()
	demo := demoCommand{OutDir: t.TempDir()}
	var out strings.Builder
	if err := demo.Run(t.Context(), cli.Streams{Out: &out, Err: io.Discard}, nil); err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(out.String(), "Score ") || !strings.Contains(out.String(), "Simulated data") {
		t.Errorf("the demo printed\n%s", &out)
	}
	for _, name := range []string{"prometheus_rules.yml", "dashboards/gpu-booster-overview.json"} {
		if _, err := os.Stat(filepath.Join(demo.OutDir, name)); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"performance_report.json", "performance_report.md"} {
		if text, err := os.ReadFile(filepath.Join(demo.OutDir, name)); err != nil || !strings.Contains(string(text), "simulated") {
			t.Errorf("%s does not say that it is simulated: %v", name, err)
		}
	}
}
