package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"gpubooster/internal/cli"
	"gpubooster/internal/report"
)

// gated runs the command in this process and returns its exit status and output.
func gated(t *testing.T, args ...string) (int, string) {
	t.Helper()
	var g grammar
	if _, err := kong.Must(&g, kong.Vars{"version": ""}).Parse(append([]string{"gate"}, args...)); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	err := g.Gate.Run(t.Context(), &g, cli.Streams{Out: &out, Err: io.Discard})
	if _, failed := errors.AsType[cli.CheckError](err); failed {
		return cli.ExitCheckFailed, out.String()
	} else if err != nil {
		return cli.ExitError, out.String()
	}
	return cli.ExitDone, out.String()
}

// gateFile writes a made-up result of vllm bench serve.
func gateFile(t *testing.T, throughput float64) string {
	path := filepath.Join(t.TempDir(), "a,b.json")
	if err := os.WriteFile(path, fmt.Appendf(nil, `{"model_id": "m|<!channel>", "max_concurrency": 8, "num_prompts": 100, "completed": 100,
		"output_throughput": %g, "p95_ttft_ms": 100, "p95_itl_ms": 10}`, throughput), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestGatePublishesEveryVerdictWithItsCommit(t *testing.T) {
	posts := make(chan string, 1)
	summary := filepath.Join(t.TempDir(), "summary.md")
	t.Setenv("GITHUB_STEP_SUMMARY", summary)
	t.Setenv("GITHUB_SHA", "0123abc")
	t.Setenv(report.WebhookVariable, serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posts <- string(body)
	})))
	for want, path := range []string{gateFile(t, 950), gateFile(t, 949), filepath.Join(t.TempDir(), "none.json")} {
		status, out := gated(t, path, "--baseline", gateFile(t, 1000), "--slack")
		if status != want || len(posts) != 1 {
			t.Fatalf("status %d, want %d, with %d posts:\n%s", status, want, len(posts), out)
		}
		written, _ := os.ReadFile(summary)
		for _, text := range []string{out, <-posts, string(written)} {
			if !strings.Contains(text, []string{"Passed", "Failed", "Not judged"}[want]) || !strings.Contains(text, "0123abc") || text != out && strings.Contains(text, "<!channel>") {
				t.Errorf("status %d:\n%s", want, text)
			}
		}
		if n := strings.Count(string(written), "# Performance gate"); n != want+1 {
			t.Errorf("%d verdicts in the summary after %d runs", n, want+1)
		}
	}
}

func TestGateStatusWhenSlackRefuses(t *testing.T) {
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	t.Setenv(report.WebhookVariable, serve(t, http.NotFoundHandler()))
	for throughput, want := range map[float64]int{1000: cli.ExitError, 900: cli.ExitCheckFailed} {
		if status, out := gated(t, gateFile(t, throughput), "--baseline", gateFile(t, 1000), "--slack"); status != want {
			t.Errorf("status %d, want %d:\n%s", status, want, out)
		}
	}
}

func TestGateOnOurOwnRun(t *testing.T) {
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	run := mustLoad(t, "--url "+serve(t, simulator(t))+" --concurrency 2 --requests 4 --warmup 0 --output-tokens 4")[0]
	if run.ClientLimited != "" {
		t.Skip("this machine is too busy:", run.ClientLimited)
	}
	config := filepath.Join(t.TempDir(), "booster.yaml")
	for target, want := range map[string]int{"1": cli.ExitDone, "1e12": cli.ExitCheckFailed} {
		if err := os.WriteFile(config, []byte("objectives: {ttft_p95: off, itl_p95: off, total_throughput: "+target+"}"), 0o644); err != nil {
			t.Fatal(err)
		}
		if status, out := gated(t, run.Path, "--config", config); status != want || !strings.Contains(out, "Simulated") {
			t.Errorf("status %d, want %d:\n%s", status, want, out)
		}
	}
}
