package dashboards_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/sim"
)

// replica writes an engine whose model is its instance's name, with the rate of
// first tokens within each edge.
func (h *history) replica(name string, within map[string]float64, more ...string) {
	target := append([]string{"job", "vllm", "instance", name}, more...)
	engine := slices.Concat(target, []string{"model_name", name})
	h.series(level(1), "up", target...)
	h.series(rising(100), "vllm:generation_tokens_total", engine...)
	if within != nil {
		h.series(rising(within["+Inf"]), "vllm:time_to_first_token_seconds_count", engine...)
	}
	for le, perSecond := range within {
		h.series(rising(perSecond), "vllm:time_to_first_token_seconds_bucket", slices.Concat(engine, []string{"le", le})...)
	}
}

func TestPercentilesAreBoundsAndNeverGuesses(t *testing.T) {
	t.Parallel()
	g := serve(t, func(h *history) {
		h.replica("first", map[string]float64{"0.1": 100, "0.25": 100, "1.0": 100, "+Inf": 100})
		h.replica("around", map[string]float64{"0.1": 50, "0.25": 99, "1.0": 100, "+Inf": 100})
		h.replica("slow", map[string]float64{"0.1": 0, "0.25": 50, "1.0": 100, "+Inf": 100})
		h.replica("slow, other spelling", map[string]float64{"0.1": 0, "0.25": 50, "1": 100, "+Inf": 100})
		h.replica("beyond", map[string]float64{"0.1": 0, "0.25": 0, "1.0": 10, "+Inf": 100})
		h.replica("own edge, within", map[string]float64{"0.1": 50, "0.2": 96, "0.25": 100, "1.0": 100, "+Inf": 100})
		h.replica("own edge, over", map[string]float64{"0.1": 50, "0.2": 90, "0.25": 100, "1.0": 100, "+Inf": 100})
		h.replica("no histogram", nil)
	})
	boards := generate(t, preset, nil)
	for _, tc := range []struct {
		models  []string
		bounds  map[string]float64
		verdict string
	}{
		{[]string{"first"}, map[string]float64{"above": 0, "at most": 0.1}, "met"},
		{[]string{"around"}, map[string]float64{"above": 0.1, "at most": 0.25}, "undetermined"},
		{[]string{"slow", "slow, other spelling"}, map[string]float64{"above": 0.25, "at most": 1}, "missed"},
		{[]string{"beyond"}, map[string]float64{"above": 1}, "missed"},
		{[]string{"own edge, within"}, map[string]float64{"above": 0.1, "at most": 0.2}, "met"},
		{[]string{"own edge, over"}, map[string]float64{"above": 0.2, "at most": 0.25}, "missed"},
		{[]string{"own edge, within", "around"}, map[string]float64{"above": 0.1, "at most": 0.25}, "undetermined"},
		{[]string{"first", "no histogram"}, map[string]float64{"above": 0, "at most": 0.1}, "undetermined"},
		{[]string{"no histogram"}, nil, "undetermined"},
	} {
		t.Run(strings.Join(tc.models, " and "), func(t *testing.T) {
			r := g.Choosing("model", tc.models...).Read(t, boards, "", "TTFT p95 ≤ 200 ms")
			r.WantVerdict(t, tc.verdict)
			if !maps.Equal(r.Values, tc.bounds) {
				t.Errorf("got %v, want %v", r.Values, tc.bounds)
			}
		})
	}
	shares := g.Choosing("model", "around").Read(t, boards, "", "TTFT p95 ≤ 200 ms: share over the target")
	shares.Want(t, "around at least", 0.01, 1e-9)
	shares.Want(t, "around at most", 0.5, 1e-9)
}

func TestIdleFleetHasNoLatencyAndNoRatio(t *testing.T) {
	t.Parallel()
	g := serve(t, func(h *history) { h.play(t, scenario(otherModel, 0, "a"), nil) })
	boards := generate(t, preset, nil)
	for _, b := range boards {
		for _, p := range b.Panels {
			for _, q := range p.Targets {
				g.Run(t, b, p, q) // It fails on NaN.
			}
		}
	}
	for _, title := range []string{"TTFT p95 ≤ 200 ms", "Cache hit ratio ≥ 50%", "Error ratio ≤ 0.1%"} {
		if r := g.Read(t, boards, "", title); len(r.Values) > 0 {
			t.Errorf("%s shows %v", title, r.Values)
		}
	}
	g.Read(t, boards, "", "State").Want(t, otherModel, 1, 0)
	g.Choosing("model", otherModel).Read(t, boards, "", "GPUs").Want(t, "read", 2, 0)
}

func TestDownCountsAndUnmeasuredDoesNot(t *testing.T) {
	t.Parallel()
	var truth sim.Truth
	g := serve(t, func(h *history) {
		s := scenario(otherModel, 1, "a")
		s.Outages = []sim.Outage{{Host: "a", From: 15*time.Minute + time.Second, For: time.Hour}}
		truth = h.play(t, s, nil)
	})
	boards := generate(t, preset, nil)
	g.Read(t, boards, "", "State").Want(t, otherModel, 0, 0)
	g.From = start.Add(-30 * time.Minute)
	g.Read(t, boards, "", "Replicas down").Want(t, "down", 1, 0)
	g.Read(t, boards, "", "Coverage").Want(t, "coverage", 0.5, 0.04)
	g.Read(t, boards, "", "Throughput ≥ 20,000 tok/s").Want(t, "worst value", throughput(truth), 1.0/30) // The panel counts whole minutes.
	errors := g.Read(t, boards, "", "Error ratio ≤ 0.1%")
	errors.Want(t, "worst value", 0, 0)
	errors.WantVerdict(t, "met")
	g.Read(t, boards, "", "Availability ≥ 99.9%").WantVerdict(t, "missed")
}

func TestCountersThatMayMislead(t *testing.T) {
	t.Parallel()
	g := serve(t, func(h *history) {
		h.replica("old", nil)
		target := []string{"job", "vllm", "instance", "old"}
		engine := slices.Concat(target, []string{"model_name", "old"})
		h.series(rising(100), "vllm:prompt_tokens_total", engine...)
		h.series(rising(300), "vllm:prefix_cache_queries_total", engine...)
		h.series(rising(240), "vllm:prefix_cache_hits_total", engine...)
		h.series(rising(0.8), "vllm:request_success_total", append(engine, "finished_reason", "error")...)
		h.series(rising(0.6), "http_requests_total", append(target, "handler", "/v1/completions", "method", "POST", "status", "5xx")...)
		h.series(rising(999.4), "http_requests_total", append(target, "handler", "/v1/completions", "method", "POST", "status", "2xx")...)
	})
	boards := generate(t, preset, nil)
	hits := g.Read(t, boards, "", "Cache hit ratio ≥ 50%")
	hits.WantVerdict(t, "undetermined")
	// From 0.08% to 0.14% failed, by whether the two counters overlap.
	errors := g.Read(t, boards, "", "Error ratio ≤ 0.1%")
	errors.Want(t, "worst value", 0.0008, 1e-6)
	errors.WantVerdict(t, "undetermined")
}

func TestLabelGivesEachModelItsGPUs(t *testing.T) {
	t.Parallel()
	g := serve(t, func(h *history) {
		h.replica("a", nil, "pod", "pod-a")
		h.replica("b", nil, "pod", "pod-b")
		for _, gpu := range [][2]string{{"0", "pod-a"}, {"1", "pod-a"}, {"1", "pod-b"}, {"2", "training"}} {
			h.series(level(1), "DCGM_FI_DEV_FB_USED", "instance", "node:9400", "gpu", gpu[0], "UUID", "GPU-"+gpu[0], "exported_pod", gpu[1])
		}
		h.series(level(1), "booster_gpu_memory_used_bytes", "instance", "node:9835", "gpu", "0", "uuid", "GPU-0")
	})
	boards := generate(t, "gpus: {engine_label: pod, gpu_label: exported_pod}", nil)
	g.Read(t, boards, "", "GPUs").Want(t, "read", 3, 0)
	g.Choosing("model", "a").Read(t, boards, "", "GPUs").Want(t, "read", 2, 0)
	g.Choosing("model", "b").Read(t, boards, "", "GPUs").Want(t, "read", 1, 0)
}

func TestFittedDashboardsHaveOnlyPanelsWithData(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*history, string){
		"llama.cpp": func(h *history, model string) {
			target := []string{"job", "llama", "instance", model + ":8080", "model", model}
			h.series(level(1), "up", target...)
			h.series(rising(50), "llamacpp:tokens_predicted_total", target...)
			h.series(rising(90), "llamacpp:prompt_tokens_total", target...)
			h.series(level(2), "llamacpp:requests_processing", target...)
		},
		"only the exporter": func(h *history, model string) {
			engine := []string{"job", "booster", "instance", model + ":9835", "engine", "http://127.0.0.1:8000"}
			h.series(level(1), "up", engine[:4]...)
			h.series(level(1), "booster_collector_success", append(engine[:4:4], "collector", engine[5])...)
			h.series(level(1), "booster_engine_up", engine...)
			h.series(level(0), "booster_engine_stalled_seconds", append(engine, "model_name", model)...)
			h.series(rising(90), "booster_prompt_tokens_total", append(engine, "model_name", model, "source", "computed")...)
			for _, source := range []string{"gpu_cache", "external_cache"} {
				h.series(rising(10), "booster_prompt_tokens_total", append(engine, "model_name", model, "source", source)...)
			}
			h.series(rising(50), "booster_output_tokens_total", append(engine, "model_name", model)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := serve(t, func(h *history) { write(h, "one"); write(h, "two") })
			boards := generate(t, preset, &g)
			checkStructure(t, boards)
			if p, _ := grafanatest.Find(boards, "", "Not measured"); !strings.Contains(p.Options.Content, "TTFT p95 ≤ 200 ms") {
				t.Errorf("the overview does not say that TTFT is not measured: %+v", p)
			}
			for i := range boards {
				boards[i].Panels = slices.DeleteFunc(boards[i].Panels, func(p grafanatest.Panel) bool { return p.Type == "text" })
			}
			checkData(t, g, boards)
			g.Choosing("model", "one").Read(t, boards, "", "Throughput ≥ 20,000 tok/s").Want(t, "worst value", 50, 1e-9)
		})
	}
}
