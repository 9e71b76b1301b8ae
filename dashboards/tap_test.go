package dashboards_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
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
		tapped := func(name string, ok, streamed, inTime, lost float64) {
			h.replica(name, map[string]float64{"0.1": 0, "0.25": 100, "+Inf": 100})
			h.series(rising(100), "vllm:request_success_total", "job", "vllm", "instance", name, "model_name", name, "finished_reason", "stop")
			h.series(rising(100), "http_requests_total", "job", "vllm", "instance", name, "handler", "/v1/completions", "method", "POST", "status", "2xx")
			h.tap(map[string]float64{"ok": ok, "server_error": lost, "abandoned_before_first_token": lost},
				map[string]float64{"0.1": 0, "0.2": inTime, "0.25": streamed, "+Inf": streamed}, "instance", name+" tap", "model_name", name)
		}
		tapped("fast", 100, 100, 100, 0)
		tapped("slow", 100, 100, 0, 50)
		tapped("a part", 95, 95, 95, 50)
		tapped("half streamed", 100, 50, 50, 50)
		tapped("5xx elsewhere", 100, 100, 100, 0)
		h.series(rising(50), "http_requests_total", "job", "vllm", "instance", "5xx elsewhere", "handler", "/v1/completions", "method", "POST", "status", "5xx")
	})
	for _, boards := range [][]board{generate(t, "objectives: {abandoned_ratio: 1%}", nil), generate(t, "objectives: {abandoned_ratio: 1%}", &g)} {
		for models, want := range map[string][3]string{
			"fast":          {"met", "met", "met"},
			"slow":          {"missed", "missed", "missed"},
			"fast,slow":     {"missed", "missed", "missed"},
			"5xx elsewhere": {"undetermined", "missed", ""},
			"a part":        {"undetermined", "met", ""},
			"fast,a part":   {"undetermined", "met", ""},
			"half streamed": {"undetermined", "missed", "missed"},
		} {
			for i, title := range []string{"TTFT p95 ≤ 200 ms", "Error ratio ≤ 0.1%", "Abandoned requests ≤ 1%"} {
				if r := g.choosing("model", strings.Split(models, ",")...).read(t, boards, "", title); r.verdict != want[i] {
					t.Errorf("%s of %s is %q, want %q: %v", title, models, r.verdict, want[i], r.values)
				}
			}
		}
		if r := g.choosing("model", "fast", "slow").read(t, boards, "", "TTFT p95: exact shares"); !maps.Equal(r.values, map[string]float64{"within 200 ms": 0.5}) {
			t.Errorf("the shares are %v", r.values)
		}
		g.choosing("model", "slow").read(t, boards, "Tap", "Abandoned requests").want(t, "abandoned", 0.25, 1e-9)
		g.choosing("model", "slow").read(t, boards, "", "Measured at").want(t, "TTFT p95", 1, 0)
		g.choosing("instance", "slow").read(t, boards, "", "TTFT p95 ≤ 200 ms").wantVerdict(t, "undetermined")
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
		g.choosing("model", "all").read(t, boards, "", title).wantVerdict(t, "met")
		g.choosing("model", "half").read(t, boards, "", title).wantVerdict(t, "")
	}
}
