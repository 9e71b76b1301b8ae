//go:build peers

package rules_test

import (
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/files"
	"gpubooster/internal/inventory"
	"gpubooster/internal/peertest"
	"gpubooster/internal/promapi"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
)

const customObjectives = `
prometheus: {selector: 'namespace=~"prod-.+",job!="canary"'}
gpus: {engine_label: pod, gpu_label: exported_pod, reserved_memory: 95%}
objectives: {ttft_p95: 1s, ttft_p50: 90ms, e2e_p99.9: 60s, itl_p95: off, throughput: 333, cache_hit_ratio: 7%, error_ratio: 0%}
`

func TestPeerPromtool(t *testing.T) {
	for _, c := range []struct {
		name, configuration string
		// dialects are those of a server to fit the rules to.
		dialects []catalog.Dialect
	}{
		{name: "default"},
		{name: "custom", configuration: customObjectives},
		{name: "per-model", configuration: perModelObjectives + routing},
		{name: "nim", dialects: []catalog.Dialect{catalog.VLLM, catalog.HTTP, catalog.DCGM}},
		{name: "sglang", dialects: []catalog.Dialect{catalog.SGLang, catalog.NvidiaSMI}},
		{name: "tensorrt", dialects: []catalog.Dialect{catalog.TensorRT}},
		{name: "llama.cpp", dialects: []catalog.Dialect{catalog.LlamaCpp}},
		{name: "llama.cpp-tap", configuration: "objectives: {abandoned_ratio: 2%}", dialects: []catalog.Dialect{catalog.LlamaCpp, catalog.Tap}},
		{name: "exporter-alone", dialects: []catalog.Dialect{catalog.Exporter}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			found := inventory.Expected()
			if c.dialects != nil {
				found = fitted(t, c.dialects)
			}
			set, dir := generate(t, c.configuration, found).Alerting(), t.TempDir()
			ruleFile, testFile := filepath.Join(dir, "rules.yml"), filepath.Join(dir, "tests.yml")
			if err := errors.Join(files.Replace(ruleFile, set.Write),
				files.Replace(testFile, func(w io.Writer) error { return set.WriteTests(w, "rules.yml") })); err != nil {
				t.Fatal(err)
			}
			// The default runs as a user runs it. The others run each case on the rules that it needs.
			testFiles := []string{testFile}
			if c.name != "default" {
				testFiles = splitTests(t, set, dir)
			}
			for version, promtool := range map[string]string{"3": "bin/promtool", "2": "debian/usr/bin/promtool"} {
				t.Run(version, func(t *testing.T) {
					t.Parallel()
					for _, args := range [][]string{{"check", "rules", "--lint-fatal", ruleFile}, append([]string{"test", "rules"}, testFiles...)} {
						cmd := exec.CommandContext(t.Context(), peertest.Program(t, promtool), args...)
						if text, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(text), "SUCCESS") {
							t.Errorf("%s: %v\n%s", cmd, err, text)
						}
					}
				})
			}
		})
	}
}

func TestPeerPromtoolBackfillsHistory(t *testing.T) {
	start, history := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), filepath.Join(t.TempDir(), "history.yml")
	server := peertest.Prometheus3(t, embeddedtest.Blocks(t, func(h *embedded.History) error {
		var errs []error
		for at := time.Duration(0); at <= time.Hour; at += 15 * time.Second {
			errs = append(errs, h.Sample(labels.FromStrings("__name__", "vllm:generation_tokens_total", "model_name", "m"), start.Add(at), 10*at.Seconds()))
		}
		return errors.Join(errs...)
	}))
	if err := files.Replace(history, generate(t, "", inventory.Expected()).History().Write); err != nil {
		t.Fatal(err)
	}
	blocks, end := t.TempDir(), start.Add(time.Hour)
	cmd := exec.CommandContext(t.Context(), peertest.Program(t, "bin/promtool"), "tsdb", "create-blocks-from", "rules", "--url", server,
		"--start", start.Format(time.RFC3339), "--end", end.Format(time.RFC3339), "--output-dir", blocks, history)
	if text, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, text)
	}
	expr := "sum_over_time(" + catalog.OutputTokens.Recorded(catalog.Increase) + "[30m])"
	if got := embeddedtest.Query(t, embeddedtest.ServeDir(t, blocks), expr, end); len(got) != 1 || got[0].Value != 18000 {
		t.Errorf("%s is %v, want 10 tokens for each second", expr, got)
	}
}

// fitted returns the found of a server that has each signal under its last
// name in the dialects, with bucket edges that vLLM does not have.
func fitted(t *testing.T, dialects []catalog.Dialect) *query.Inventory {
	t.Helper()
	at := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		var errs []error
		for _, signal := range slices.Concat(catalog.EngineSignals, []*catalog.Signal{catalog.CacheConfig}, catalog.GPUSignals[:], catalog.GPUDetails) {
			var last catalog.Source
			for _, source := range signal.Sources {
				if slices.Contains(dialects, source[0].Dialect) {
					last = source
				}
			}
			for _, term := range last {
				for _, name := range term.Names(signal.Kind) {
					edges := []string{""}
					if strings.HasSuffix(name, catalog.BucketSuffix) {
						edges = []string{"0.035", "0.2", "2.0", "+Inf"}
					}
					for _, le := range edges {
						errs = append(errs, h.Sample(labels.FromStrings("__name__", name, "model_name", "m", "le", le).WithoutEmpty(), at, 1))
					}
				}
			}
		}
		return errors.Join(errs...)
	})
	client, err := promapi.NewClient(url, "", config.DefaultHTTPClientConfig)
	if err != nil {
		t.Fatal(err)
	}
	now := model.Time(at.UnixMilli())
	found, err := inventory.Read(t.Context(), client, query.Scope{Scheme: deployment.DefaultScheme()}, timespan.Span{From: now, To: now}.Widen(time.Minute))
	if err != nil {
		t.Fatal(err)
	}
	return found
}
