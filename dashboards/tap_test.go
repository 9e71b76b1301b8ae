package dashboards_test

import (
	"slices"
	"strings"
	"testing"

	"gpubooster/dashboards/grafanatest"
)

// tap writes a tap with its requests per second by outcome, and its rate of first
// tokens within each edge. The first two labels name its target.
func (h *history) tap(outcomes, within map[string]float64, labels ...string) {
	h.series(level(1), "up", "job", "tap", labels[0], labels[1])
	labels = slices.Concat([]string{"job", "tap"}, labels)
	h.series(rising(outcomes["ok"]), "booster_tap_output_tokens_total", labels...)
	for _, outcome := range []string{"ok", "server_error", "abandoned_before_first_token"} {
		h.series(rising(outcomes[outcome]), "booster_tap_requests_total", slices.Concat(labels, []string{"outcome", outcome})...)
	}
	h.series(rising(within["+Inf"]), "booster_tap_time_to_first_token_seconds_count", labels...)
	for le, perSecond := range within {
		h.series(rising(perSecond), "booster_tap_time_to_first_token_seconds_bucket", slices.Concat(labels, []string{"le", le})...)
	}
}

func TestTheTapSpeaksOnlyForWhatItCovers(t *testing.T) {
	t.Parallel()
	g := serve(t, func(h *history) {
		tapped := func(name string, ok, streamed, inTime, failed, gaveUp float64) {
			h.replica(name, map[string]float64{"0.1": 0, "0.25": 100, "+Inf": 100})
			h.series(rising(100), "vllm:request_success_total", "job", "vllm", "instance", name, "model_name", name, "finished_reason", "stop")
			h.series(rising(100), "http_requests_total", "job", "vllm", "instance", name, "handler", "/v1/completions", "method", "POST", "status", "2xx")
			h.tap(map[string]float64{"ok": ok, "server_error": failed, "abandoned_before_first_token": gaveUp},
				map[string]float64{"0.1": 0, "0.2": inTime, "0.25": streamed, "+Inf": streamed}, "instance", name+" tap", "model_name", name)
		}
		tapped("fast", 100, 100, 100, 0, 0)
		tapped("slow", 100, 100, 0, 50, 50)
		tapped("a part", 90, 90, 90, 2, 0)
		tapped("half streamed", 100, 50, 50, 0, 0)
		tapped("5xx elsewhere", 100, 100, 100, 0, 0)
		h.series(rising(50), "http_requests_total", "job", "vllm", "instance", "5xx elsewhere", "handler", "/v1/completions", "method", "POST", "status", "5xx")
	})
	for _, boards := range [][]grafanatest.Board{generate(t, "objectives: {abandoned_ratio: 1%}", nil), generate(t, "objectives: {abandoned_ratio: 1%}", &g)} {
		for models, want := range map[string][3]string{
			"fast":          {"met", "met", "met"},
			"slow":          {"missed", "missed", "missed"},
			"fast,slow":     {"missed", "missed", "missed"},
			"5xx elsewhere": {"met", "missed", "met"},
			"a part":        {"undetermined", "missed", ""},
			"fast,a part":   {"undetermined", "missed", "met"},
			"half streamed": {"undetermined", "met", "met"},
		} {
			for i, title := range []string{"TTFT p95 ≤ 200 ms", "Error ratio ≤ 0.1%", "Abandoned requests ≤ 1%"} {
				if r := g.Choosing("model", strings.Split(models, ",")...).Read(t, boards, "", title); r.Verdict != want[i] {
					t.Errorf("%s of %s is %q, want %q: %v", title, models, r.Verdict, want[i], r.Values)
				}
			}
		}
		g.Choosing("model", "slow").Read(t, boards, "Tap", "Abandoned requests").Want(t, "slow", 0.25, 1e-9)
		g.Choosing("model", "fast").Read(t, boards, "", "Measured at the tap").Want(t, "fast TTFT", 1, 0)
	}
}

func TestTheTapGivesLlamaCppItsVerdicts(t *testing.T) {
	t.Parallel()
	g := serve(t, func(h *history) {
		for model, seen := range map[string]float64{"all": 100, "half": 50} {
			h.series(level(1), "up", "job", "llama", "instance", model, "model", model)
			h.series(rising(100), "llamacpp:tokens_predicted_total", "job", "llama", "instance", model, "model", model)
			h.tap(map[string]float64{"ok": seen}, map[string]float64{"0.2": seen, "+Inf": seen}, "instance", model+" tap", "model", model)
		}
	})
	boards := generate(t, "", &g)
	checkStructure(t, boards)
	for _, title := range []string{"TTFT p95 ≤ 200 ms", "Error ratio ≤ 0.1%"} {
		g.Choosing("model", "all").Read(t, boards, "", title).WantVerdict(t, "met")
		if r := g.Choosing("model", "half").Read(t, boards, "", title); r.Verdict == "met" {
			t.Errorf("%s is met, though the tap saw only half of the traffic", title)
		}
	}
}
