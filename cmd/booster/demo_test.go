package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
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
	preemptions := func(settings string) int {
		row := regexp.MustCompile(settings + ` .* ([\d,]+)\n`).FindStringSubmatch(out.String())
		if row == nil {
			t.Fatalf("the demo printed\n%s", &out)
		}
		n, _ := strconv.Atoi(strings.ReplaceAll(row[1], ",", ""))
		return n
	}
	if before, after := preemptions("As they were"), preemptions("Tuned"); after >= before {
		t.Errorf("the incident had %d preemptions, and has %d when tuned", before, after)
	}
	for _, name := range []string{"prometheus_rules.yml", "dashboards/gpu-booster-overview.json", "forecast.html", "tuning.html"} {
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
