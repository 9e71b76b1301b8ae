package analyzer_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/slo"
)

// Pages captured from real servers lie beside the checkout, under their own licences.
const (
	enginePages = "../../shared/data/metrics-pages"
	gpuPages    = "../../shared/data/gpu-pages"
)

const (
	pageRange    = 10 * time.Minute
	pageInterval = 30 * time.Second
)

// pageNames returns the files in dir that match any pattern, or skips the test
// if there is no such folder.
func pageNames(t *testing.T, dir string, patterns ...string) (names []string) {
	t.Helper()
	skipWithout(t, dir)
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(dir), pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("no %s in %s: %v", pattern, dir, err)
		}
		names = append(names, found...)
	}
	return names
}

func skipWithout(t *testing.T, dir string) {
	t.Helper()
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("%s is absent", dir)
	}
}

func readPage(t *testing.T, dir, name string) string {
	t.Helper()
	skipWithout(t, dir)
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text) + "\n" // Some have no final newline.
}

// partOf returns a page as it was when its counters and histograms had reached
// a share of their values. Gauges are left as they are.
func partOf(page string, share float64) prometheus.Gatherer {
	part := func(whole uint64, float float64) *float64 { return new(share * (float64(whole) + float)) }
	return prometheus.GathererFunc(func() (all []*dto.MetricFamily, err error) {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(page))
		for _, family := range families {
			all = append(all, family)
			for _, m := range family.GetMetric() {
				if c := m.GetCounter(); c != nil {
					c.Value = part(0, c.GetValue())
				}
				if h := m.GetHistogram(); h != nil {
					h.SampleSum = part(0, h.GetSampleSum())
					h.SampleCount, h.SampleCountFloat = nil, part(h.GetSampleCount(), h.GetSampleCountFloat())
					for _, b := range h.GetBucket() {
						b.CumulativeCount, b.CumulativeCountFloat = nil, part(b.GetCumulativeCount(), b.GetCumulativeCountFloat())
					}
				}
			}
		}
		return all, err
	})
}

// analyzeScrapes reports on a history in which each job has one target, whose
// page is given for the share of the range that has passed.
func analyzeScrapes(t *testing.T, pages func(share float64) map[string]prometheus.Gatherer) *analyzer.Result {
	t.Helper()
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		for elapsed := time.Duration(0); elapsed <= pageRange; elapsed += pageInterval {
			for job, page := range pages(float64(elapsed) / float64(pageRange)) {
				if err := h.Scrape(simStart.Add(elapsed), job, job+":8000", true, page); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return analyze(t, url, simStart, simStart.Add(pageRange))
}

// analyzeGrowth reports on an engine that grows from zero to its page.
func analyzeGrowth(t *testing.T, page string) *analyzer.Result {
	t.Helper()
	return analyzeScrapes(t, func(share float64) map[string]prometheus.Gatherer {
		return map[string]prometheus.Gatherer{"engine": partOf(page, share)}
	})
}

// absent stands for a figure that a report must leave out, with a reason.
var absent = math.NaN()

func checkExactly(t *testing.T, r *analyzer.Result, want figures) {
	t.Helper()
	for name, value := range want {
		got, measured := r.Figures[name]
		switch {
		case math.IsNaN(value):
			if measured || r.Missing[name] == "" {
				t.Errorf("%s = %+v, want none and a reason", name, got)
			}
		case !measured:
			t.Errorf("%s is missing (%s), want %g", name, r.Missing[name], value)
		case !got.IsExact() || !(math.Abs(got.Value-value) <= 1e-6*value):
			t.Errorf("%s = %+v, want exactly %g", name, got, value)
		}
	}
}

func TestEnginePagesAreRecognised(t *testing.T) {
	idle := figures{
		"prompt_tokens": 0, "output_tokens": 0, "requests": 0,
		"cache_hit_ratio": absent, "error_ratio": absent, "ttft_p95_seconds": absent,
	}
	pages := map[string]struct {
		engine catalog.Dialect
		model  string
		want   figures
	}{
		"nim-1.0-unprefixed.prom": {catalog.VLLM, "meta/llama-3.1-8b-instruct", figures{
			"prompt_tokens": 109, "output_tokens": 174, "requests": 5, "cache_hit_ratio": absent, "error_ratio": 0,
			"ttft_mean_seconds": 0.61198425 / 5, "itl_mean_seconds": 1.85685587 / 169,
		}},
		// Its cache_hit_rate is a gauge, which gives no ratio over a range.
		"sglang-docs-example.prom": {catalog.SGLang, "meta-llama/Llama-3.1-8B-Instruct", figures{
			"prompt_tokens": 8128902, "output_tokens": 7557572, "requests": absent, "cache_hit_ratio": absent,
			"ttft_mean_seconds": 2351897.947 / 11008, "itl_mean_seconds": 866964.579 / 7400757,
			"running_requests": 162, "waiting_requests": 2826, "kv_usage_ratio": 0.28,
		}},
		"vllm-v0-0.4.3.prom": {catalog.VLLM, "facebook/opt-125m", figures{
			"prompt_tokens": 5, "output_tokens": 7, "requests": 1, "cache_hit_ratio": absent, "preemptions": 0,
			"ttft_mean_seconds": 0.31326723, "itl_mean_seconds": 0.19016314 / 6,
		}},
		"vllm-v1-0.11-idle.prom": {catalog.VLLM, "Qwen/Qwen1.5-0.5B-Chat", idle},
		"vllm-v1-0.11-light-traffic.prom": {catalog.VLLM, "Qwen/Qwen2.5-3B-Instruct", figures{
			"prompt_tokens": 228, "output_tokens": 2502, "requests": 24, "cache_hit_ratio": 0, "error_ratio": 0, "http_requests": 24,
			"ttft_mean_seconds": 0.74642992 / 24, "itl_mean_seconds": 67.379025 / 2478,
		}},
		// Caching is off on the next two, whose counters say that no prompt token came from a cache.
		"vllm-v1-0.21.0-spec-decode.prom": {catalog.VLLM, "MiniMaxAI/MiniMax-M2.5", figures{
			"prompt_tokens": 197008, "output_tokens": 102400, "requests": 400, "cache_hit_ratio": 0, "error_ratio": 0,
			"draft_tokens": 131040, "accepted_tokens": 58695, "itl_mean_seconds": 1309.233186 / 43680,
		}},
		"vllm-v1-2026-05-prefix-cache-off.prom": {catalog.VLLM, "Qwen/Qwen3.6-35B-A3B", figures{
			"prompt_tokens": 57351109, "output_tokens": 1799939, "requests": 12218, "cache_hit_ratio": 0, "error_ratio": 0,
			"prefix_lookups": 0, "e2e_mean_seconds": 26496.730246 / 12218,
		}},
		"vllm-v1-2026-08-kv-pressure.prom": {catalog.VLLM, "Qwen2.5-14B-Instruct", figures{
			"prompt_tokens": 51200, "output_tokens": 12800, "requests": 50, "cache_hit_ratio": 0, "error_ratio": 0,
			"prefix_lookups": 161792, "preemptions": 4, "http_requests": 50,
		}},
		"vllm-v1-2026-08-prefix-hits-before.prom": {catalog.VLLM, "/data/shared_models/Qwen--Qwen2.5-14B-Instruct", idle},
		"vllm-v1-2026-08-prefix-hits-after.prom": {catalog.VLLM, "/data/shared_models/Qwen--Qwen2.5-14B-Instruct", figures{
			"prompt_tokens": 102409, "output_tokens": 25313, "requests": 200, "error_ratio": 0,
			"cache_hit_ratio": 48384.0 / 102409, "gpu_cache_hit_ratio": 48384.0 / 102409, "external_cache_hit_ratio": 0,
		}},
	}
	for _, name := range pageNames(t, enginePages, "*.prom") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			page, known := pages[name]
			if !known {
				t.Fatal("this page has no expected figures")
			}
			r := analyzeGrowth(t, readPage(t, enginePages, name))
			checkExactly(t, r, page.want)
			checkRestarts(t, r, 1, 0)
			if m := r.Models[0]; m.Name != page.model || m.Replicas[0].Engine != page.engine {
				t.Errorf("found %s on %s, want %s on %s", m.Name, m.Replicas[0].Engine, page.model, page.engine)
			}
			if (r.State == analyzer.Idle) != (page.want["output_tokens"] == 0) || r.Simulated || len(r.Warnings) > 0 {
				t.Errorf("state %s, simulated %t, warnings %q", r.State, r.Simulated, r.Warnings)
			}
		})
	}
}

// Older releases lack the counters of cached prompt tokens, so that only their
// lookups give a hit ratio.
func TestPagesWithLookupsAlone(t *testing.T) {
	cachedTokens := regexp.MustCompile(`(?m)^.*vllm:prompt_tokens_(cached|by_source).*\n`)
	for name, want := range map[string]float64{
		"vllm-v1-2026-08-kv-pressure.prom":       0,
		"vllm-v1-2026-08-prefix-hits-after.prom": 48384.0 / 102409,
		"vllm-v1-2026-05-prefix-cache-off.prom":  absent,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := analyzeGrowth(t, cachedTokens.ReplaceAllString(readPage(t, enginePages, name), ""))
			checkExactly(t, r, figures{"cache_hit_ratio": want})
		})
	}
}

func TestPagePairMatchesItsClient(t *testing.T) {
	before := readPage(t, enginePages, "vllm-v1-2026-08-prefix-hits-before.prom")
	after := readPage(t, enginePages, "vllm-v1-2026-08-prefix-hits-after.prom")
	r := analyzeScrapes(t, func(share float64) map[string]prometheus.Gatherer {
		if share < 0.5 {
			return map[string]prometheus.Gatherer{"engine": partOf(before, 1)}
		}
		return map[string]prometheus.Gatherer{"engine": partOf(after, 1)}
	})
	// The HTTP counters are only on the second page.
	checkExactly(t, r, figures{"requests": 200, "http_requests": 200, "output_tokens": 25313, "cache_hit_ratio": 48384.0 / 102409})
	checkAccuracy(t, r, figures{"ttft_p50_seconds": 1.252, "ttft_p99_seconds": 1.737})
}

func TestPageQuantileAboveTheLastEdgeHasNoUpperBound(t *testing.T) {
	r := analyzeGrowth(t, readPage(t, enginePages, "sglang-docs-example.prom"))
	if got := r.Figures["ttft_p95_seconds"]; got.Lower != 30 || !got.IsOpen() {
		t.Errorf("ttft_p95_seconds = %+v, want over 30 with no upper bound", got)
	}
	if got := verdictOf(t, r, "ttft_p95_seconds"); got != slo.Missed {
		t.Errorf("ttft_p95 is %s, want missed", got)
	}
}

func TestGPUPagesAreRecognised(t *testing.T) {
	const h100, h100Bytes = "NVIDIA H100 80GB HBM3", 85520809984
	pages := map[string]struct {
		gpus                       int
		name                       string
		utilization, memory, watts float64
	}{
		"dcgm-gb200.txt":                            {4, "NVIDIA GB200", 0, (16 + 0 + 5 + 7) / (4 * 189470.0), (170.582 + 171.187 + 165.866 + 180.378) / 4},
		"dcgm-h100-k8s-evidence.md":                 {8, h100, 0, absent, (113.611 + 68.347 + 65.709 + 67.316 + 68.717 + 65.742 + 67.328 + 66.997) / 8},
		"nvidia-gpu-exporter-h100-idle.metrics":     {1, h100, 0, 0, 69.85},
		"nvidia-gpu-exporter-h100-load.metrics":     {1, h100, 1, 20780679168.0 / h100Bytes, 631.95},
		"nvidia-gpu-exporter-h100-mig-load.metrics": {1, h100, absent, 11665408000.0 / h100Bytes, 433.78},
		"nvidia-gpu-exporter-h200-load.metrics":     {1, "NVIDIA H200", 1, 33934016512.0 / 150754820096, 627.4},
	}
	for _, name := range pageNames(t, gpuPages, "dcgm-*", "*.metrics") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, known := pages[name]
			if !known {
				t.Fatal("this page has no expected figures")
			}
			page := readPage(t, gpuPages, name)
			if filepath.Ext(name) == ".md" { // A document that quotes a page.
				page = strings.Join(regexp.MustCompile(`(?m)^DCGM_FI_.*\n`).FindAllString(page, -1), "")
			}
			// A report needs an engine.
			engine := readPage(t, enginePages, "vllm-v0-0.4.3.prom")
			r := analyzeScrapes(t, func(share float64) map[string]prometheus.Gatherer {
				return map[string]prometheus.Gatherer{"engine": partOf(engine, share), "gpu": partOf(page, share)}
			})

			checkExactly(t, r, figures{"gpu_utilization_ratio": want.utilization, "gpu_memory_ratio": want.memory, "gpu_power_watts": want.watts})
			if math.IsNaN(want.utilization) {
				if verdict := verdictOf(t, r, "gpu_utilization_ratio"); verdict != slo.NoData || !strings.Contains(string(r.Missing["gpu_utilization_ratio"]), "MIG") {
					t.Errorf("utilization is %s because %q; want no data and a word on MIG", verdict, r.Missing["gpu_utilization_ratio"])
				}
			}
			if len(r.GPUs) != want.gpus {
				t.Errorf("%d GPUs, want %d", len(r.GPUs), want.gpus)
			}
			for _, gpu := range r.GPUs {
				if gpu.Name != want.name || !strings.HasPrefix(gpu.UUID, "GPU-") || gpu.Figures["gpu_power_watts"].Value == 0 {
					t.Errorf("%+v has %v; want a %s with a UUID and its power", gpu.GPUIdentity, gpu.Figures, want.name)
				}
			}
		})
	}
}
