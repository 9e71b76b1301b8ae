//go:build peers

package dashboards_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/peertest"
)

// compile checks dashboards against the types in testdata/schema.ts, and returns the compiler's complaints.
func compile(t *testing.T, dashboards ...string) string {
	t.Helper()
	compiler, dir := peertest.Program(t, "grafana-schema/node_modules/.bin/tsc"), t.TempDir()
	source, err := os.ReadFile("testdata/schema.ts")
	for _, dashboard := range dashboards {
		source = fmt.Appendf(source, "check(%s);\n", dashboard)
	}
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "check.ts"), source, 0o600),
		os.Symlink(filepath.Dir(filepath.Dir(compiler)), filepath.Join(dir, "node_modules"))); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), compiler, "--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "check.ts")
	cmd.Dir = dir
	said, err := cmd.CombinedOutput()
	if err != nil && len(said) == 0 {
		t.Fatal(err)
	}
	return string(said)
}

func TestPeerDashboardsFitGrafanasSchema(t *testing.T) {
	// Only dashboards that are fitted to a server with few metrics have a text panel.
	sparse := serve(t, func(h *history) { h.replica("a", nil) })
	var texts []string
	for _, boards := range [][]grafanatest.Board{generateRecorded(t, overrides), generate(t, "", nil), generate(t, "", &sparse)} {
		for _, b := range boards {
			texts = append(texts, string(b.Text))
		}
	}
	if said := compile(t, texts...); said != "" {
		t.Error(said)
	}
}

func TestPeerGrafanasSchemaFindsPlantedFaults(t *testing.T) {
	faults := [][2]string{
		{`"graphTooltip"`, `"graphTooltips"`}, {`"includeAll": true`, `"includeAll": "true"`}, {`"type": "timeseries"`, `"type": "time-series"`},
		{`"graphMode": "none"`, `"graphMode": "nothing"`}, {`"lineWidth"`, `"linewidth"`}, {`"mode": "palette-classic"`, `"mode": "classic"`},
	}
	overview := string(generateRecorded(t, "")[0].Text)
	var planted []string
	for _, fault := range faults {
		oneLine, err := json.Marshal(json.RawMessage(strings.Replace(overview, fault[0], fault[1], 1)))
		if err != nil {
			t.Fatal(err)
		}
		planted = append(planted, string(oneLine))
	}
	header, err := os.ReadFile("testdata/schema.ts")
	if err != nil {
		t.Fatal(err)
	}
	said, firstLine := compile(t, planted...), strings.Count(string(header), "\n")+1
	for i, fault := range faults {
		if !strings.Contains(said, fmt.Sprintf("check.ts(%d,", firstLine+i)) {
			t.Errorf("%s was accepted", fault[1])
		}
	}
}
