package main

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/sim"
	"gpubooster/internal/timespan"
)

var morning = time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)

func analyzeFrom(t *testing.T, url, selector string, start time.Time, length time.Duration) *analyzer.Result {
	t.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL, cfg.Prometheus.Selector.Text = url, selector
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	from := model.TimeFromUnix(start.Unix())
	r, err := a.Analyze(t.Context(), timespan.Span{From: from, To: from.Add(length)})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestExporterAndDCGMCountOnce(t *testing.T) {
	t.Parallel()
	s := sim.HealthyDay(morning)
	s.Duration = time.Hour
	s.Replicas[1].Config.ServedModelName = "other"
	s.Replicas[1].Config.GPUMemoryUtilization = 0.5
	// The engine dies just after a scrape, so that all of its tokens were seen.
	s.Outages = []sim.Outage{{Host: "sim-1", From: 20*time.Minute + time.Millisecond, For: 10 * time.Minute}}
	var truth sim.Truth
	url := embeddedtest.Serve(t, func(h *embedded.History) (err error) {
		truth, err = sim.Play(t.Context(), s, func(s sim.Scrape) error {
			if s.Job != sim.GPUJob {
				return nil
			}
			return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer)
		})
		return errors.Join(err, record(t.Context(), s, h))
	})

	hitRatio, _ := truth.HitRatio()
	for name, selector := range map[string]string{"both": "", "the exporter alone": `job="exporter"`} {
		t.Run(name, func(t *testing.T) {
			r := analyzeFrom(t, url, selector, morning, s.Duration)
			for figure, want := range map[string]float64{
				"output_tokens": float64(truth.OutputTokens), "prompt_tokens": float64(truth.PromptTokens),
				"cache_hit_ratio": hitRatio, "gpu_utilization_ratio": truth.GPUBusy,
			} {
				if got := r.Figures[figure].Value; math.Abs(got-want) > 0.002*want {
					t.Errorf("%s = %g, want %g", figure, got, want)
				}
			}
			if len(r.GPUs) != 8 || len(r.Models) != 2 || r.GPUsFleetWide {
				t.Fatalf("%d GPUs, %d models, fleet-wide %t; want 8 that are joined to 2", len(r.GPUs), len(r.Models), r.GPUsFleetWide)
			}
			other, main := r.Models[0], r.Models[1]
			if down := other.DownSeconds; down < 540 || down > 660 || main.DownSeconds > 0 {
				t.Errorf("down for %g s and %g s, want about 600 and 0", down, main.DownSeconds)
			}
			if a, b := other.Figures["gpu_memory_ratio"].Value, main.Figures["gpu_memory_ratio"].Value; math.Abs(a-0.5*5/6) > 0.02 || math.Abs(b-0.92) > 0.01 {
				t.Errorf("GPU memory is %g and %g, want each model's own", a, b)
			}
		})
	}
	if r := analyzeFrom(t, url, `instance="sim-0:8000"`, morning, s.Duration); len(r.GPUs) != 4 || r.GPUs[0].Host != "sim-0" {
		t.Errorf("one replica has the GPUs %+v, want the 4 of its host", r.GPUs)
	}
}

// grown parses a page and scales its counters.
func grown(t *testing.T, page string, share float64) (all []*dto.MetricFamily) {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page + "\n"))
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if c := m.GetCounter(); c != nil {
				c.Value = new(share * c.GetValue())
			}
		}
		all = append(all, family)
	}
	return all
}

func TestExporterAndAnalyzerAgreeOnRealPages(t *testing.T) {
	t.Parallel()
	const dir = "../../../shared/data/metrics-pages"
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skip(dir, "is absent")
	}
	// The ratios that the pages' publishers state, or that their counters show.
	stated := map[string]float64{
		"vllm-v1-2026-08-prefix-hits-after.prom": 48384.0 / 102409, "vllm-v1-0.11-light-traffic.prom": 0, "vllm-v1-2026-08-kv-pressure.prom": 0,
		"vllm-v1-0.21.0-spec-decode.prom": 0, "vllm-v1-2026-05-prefix-cache-off.prom": 0,
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	names, err := fs.Glob(os.DirFS(dir), "*.prom")
	if err != nil || len(names) == 0 {
		t.Fatal("no pages", err)
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			const length = 2 * time.Minute
			first, last := grown(t, read(name), 0), grown(t, read(name), 1)
			if before, paired := strings.CutSuffix(name, "after.prom"); paired {
				first = grown(t, read(before+"before.prom"), 1)
			}
			host := newSidecar(2 * length)
			host.driver.Set(nil)
			url := embeddedtest.Serve(t, func(h *embedded.History) (err error) {
				for at := morning; at.Sub(morning) <= length; at = at.Add(15 * time.Second) {
					if host.page = first; at.Sub(morning) > 30*time.Second {
						host.page = last
					}
					host.Poll(t.Context(), at)
					engine := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return host.page, nil })
					err = errors.Join(err, h.Scrape(at, "engine", "a:8000", true, engine), h.Scrape(at, "exporter", "a:9410", true, host))
				}
				return err
			})

			answers := map[string]string{"the exporter": "none"}
			for _, s := range embeddedtest.Query(t, url, "booster_cache_hit_ratio", morning.Add(length)) {
				answers["the exporter"] = fmt.Sprintf("%.9f", s.Value)
			}
			var prompts []float64
			for _, job := range []string{"engine", "exporter"} {
				r := analyzeFrom(t, url, `job="`+job+`"`, morning, length)
				answers["the report on job "+job] = "none"
				if ratio, ok := r.Figures["cache_hit_ratio"]; ok {
					answers["the report on job "+job] = fmt.Sprintf("%.9f", ratio.Value)
				}
				prompts = append(prompts, r.Figures["prompt_tokens"].Value)
			}
			want := "none"
			if ratio, ok := stated[name]; ok {
				want = fmt.Sprintf("%.9f", ratio)
			}
			for who, got := range answers {
				if got != want {
					t.Errorf("%s gives the hit ratio %s, want %s", who, got, want)
				}
			}
			if prompts[0] != prompts[1] {
				t.Errorf("the engine counts %g prompt tokens and the exporter %g", prompts[0], prompts[1])
			}
		})
	}
}
