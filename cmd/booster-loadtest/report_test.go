package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/tidwall/gjson"

	"gpubooster/internal/cli"
	"gpubooster/internal/report"
)

func mustReport(t *testing.T, args ...string) string {
	t.Helper()
	var (
		g   grammar
		out bytes.Buffer
	)
	if _, err := kong.Must(&g, kong.Vars{"version": ""}).Parse(append([]string{"report"}, args...)); err != nil {
		t.Fatal(err)
	}
	if err := g.Report.Run(t.Context(), &g, cli.Streams{Out: &out, Err: io.Discard}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestReportRestatesWhatRunPrinted(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run := mustLoad(t, "--url "+serve(t, simulator(t))+" --concurrency 2 --requests 4 --output-tokens 8 --gpu-count 4 --out-dir "+dir)[0]
	if *run.PerGPU.Output != *run.OutputRate/4 {
		t.Errorf("per GPU: %+v", run.PerGPU)
	}
	want, _ := json.Marshal(run)
	mustReport(t, dir, "--out-dir", dir)
	for _, path := range []string{dir, filepath.Join(dir, reportName+".json")} {
		got := gjson.Get(mustReport(t, path, "--format=json"), "runs").Array()
		for _, key := range []string{"requests", "per_gpu", "ttft_seconds", "itl_seconds", "output_tokens_per_second"} {
			if len(got) != 1 || got[0].Get(key).Raw != gjson.GetBytes(want, key).Raw {
				t.Fatalf("%s: %s differs in %v", path, key, got)
			}
		}
	}
}

func TestReportJudgesEachModelByItsObjectives(t *testing.T) {
	dir := t.TempDir()
	row := `{"model": "<b>a", "tp": 2, "tput_per_gpu": 1000, "output_tput_per_gpu": 100, "median_tpot": 0.02, "p95_ttft": 0.3}`
	for name, text := range map[string]string{
		"rows.json":    "[" + row + "," + strings.Replace(row, "<b>a", "slow", 1) + "]",
		"booster.yaml": "gpus: {hourly_price: 3.6}\nmodels:\n  slow:\n    objectives: {ttft_p95: 1s}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	posted := make(chan []byte, 1)
	t.Setenv(report.WebhookVariable, serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posted <- body
	})))
	t.Chdir(dir)

	printed := mustReport(t, ".", "--format=json", "--slack")
	for path, want := range map[string]string{
		`runs.#.objectives.#(name=="ttft_p95").verdict`: `["missed","met"]`,
		"runs.#.cost_per_million_tokens.total":          "[1,1]",
		"runs.#.tokens_per_second_per_user":             "[50,50]",
	} {
		if got := gjson.Get(printed, path).Raw; got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
	if got := <-posted; string(got) != mustReport(t, ".", "--format=slack") {
		t.Errorf("posted %s", got)
	}
	for format, want := range map[string]string{
		"text": "has no diagnosis", "markdown": "| **missed** |", "html": "&lt;b&gt;a", "csv": ",900,100,1000,", "inferencemax": `"median_intvty": 50`,
	} {
		if got := mustReport(t, ".", "--format", format); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s:\n%s", format, want, got)
		}
	}
}
