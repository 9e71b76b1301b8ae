package analyzer

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

func TestAStallIsAnIncidentAndIdlenessIsNot(t *testing.T) {
	t.Parallel()
	tokens := func(m float64) float64 { return 1000 * (min(m, 20) + min(max(m-32, 0), 10)) }
	waiting := func(m float64) float64 {
		if m < 42 {
			return 3
		}
		return 0
	}
	r := analyzeMinutes(t, serveLines(t, line{`vllm:generation_tokens_total{model_name="m"}`, 0, 60, tokens}, line{`vllm:num_requests_waiting{model_name="m"}`, 0, 60, waiting}), 60)
	if len(r.Incidents) != 1 || math.Abs(r.Incidents[0].StalledSeconds-720) > 60 || r.Incidents[0].Start.Sub(minute(20)).Abs() > time.Minute {
		t.Errorf("%+v", r.Incidents)
	}
}

func TestTheLaunchersProbesLeaveAModelIdle(t *testing.T) {
	t.Parallel()
	probes := func(m float64) float64 { return math.Floor(m / 5) }
	lines := []line{{`booster_launcher_probe_tokens_total{job="launcher",instance="l",model_name="m",kind="output"}`, 0, 60, probes}}
	for _, series := range []string{
		`vllm:generation_tokens_total{model_name="m"}`, `vllm:request_success_total{model_name="m"}`,
		`vllm:time_to_first_token_seconds_bucket{model_name="m",le="0.1"}`, `vllm:time_to_first_token_seconds_bucket{model_name="m",le="+Inf"}`,
	} {
		lines = append(lines, line{series, 0, 60, probes})
	}
	r := analyzeMinutes(t, serveLines(t, lines...), 60)
	if r.wantVerdict(t, "ttft_p95", slo.NoData); r.State != Idle || r.Models[0].State != Idle {
		t.Errorf("the model is %s", r.State)
	}
	if r := analyzeMinutes(t, serveLines(t, lines[1:]...), 60); r.State != Serving {
		t.Errorf("without a launcher the same requests leave it %s", r.State)
	}
}

func TestCostAndComparison(t *testing.T) {
	t.Parallel()
	tokens := func(m float64) float64 { return 60_000 * (m + max(m-30, 0)) }
	url := serveLines(t, line{`vllm:generation_tokens_total{model_name="m"}`, 0, 60, tokens},
		line{`DCGM_FI_DEV_POWER_USAGE{job="g",UUID="GPU-a"}`, 0, 60, constant(300)}, line{`DCGM_FI_DEV_POWER_USAGE{job="g",UUID="GPU-b"}`, 0, 60, constant(500)})
	cfg := config.Default()
	cfg.Prometheus.URL, cfg.GPUs.HourlyPrice = url, 1.8
	a, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	span := timespan.Span{From: model.TimeFromUnix(minute(30).Unix()), To: model.TimeFromUnix(minute(60).Unix())}
	r, err := a.Analyze(t.Context(), span)
	if err != nil || a.Compare(t.Context(), r, span, 30*time.Minute) != nil {
		t.Fatal(err)
	}
	// 800 W and two GPUs at 1.80 an hour make 2,000 tokens a second, and made 1,000.
	for name, c := range map[string][2]float64{
		"joules": {*r.Cost.Joules, 400_000}, "price": {*r.Cost.Price, 0.5}, "earlier price": {*r.Comparison.Cost.Price, 1},
		"earlier throughput": {r.Comparison.Figures["output_tokens_per_second"].Value, 1000},
	} {
		if math.Abs(c[0]/c[1]-1) > 1e-6 {
			t.Errorf("%s = %g, want %g", name, c[0], c[1])
		}
	}
	if err := a.Compare(t.Context(), r, span, 24*time.Hour); err != nil || r.Comparison.Missing == "" || r.Comparison.Figures != nil {
		t.Errorf("a range without data gives %+v, %v", r.Comparison, err)
	}
}

func TestSlowProbesAreNoIncidentInALongRange(t *testing.T) {
	t.Parallel()
	const length = 40 * 60
	probes := func(m float64) float64 { return math.Floor(m / 5) }
	r := analyzeMinutes(t, serveLines(t,
		line{`booster_launcher_probe_tokens_total{job="launcher",instance="l",model_name="m",kind="output"}`, 0, length, probes},
		line{`vllm:generation_tokens_total{model_name="m"}`, 0, length, probes},
		line{`vllm:time_to_first_token_seconds_bucket{model_name="m",le="0.25"}`, 0, length, constant(0)},
		line{`vllm:time_to_first_token_seconds_bucket{model_name="m",le="+Inf"}`, 0, length, probes}), length)
	if r.State != Idle || len(r.Incidents) > 0 {
		t.Errorf("the model is %s, with %+v", r.State, r.Incidents)
	}
}

func TestTheFirstLoadIsNoOutage(t *testing.T) {
	t.Parallel()
	const restarts = `booster_launcher_restarts_total{job="launcher",instance="l",model_name="m",cause="startup_crash"}`
	// The engine loads from minute 10 to 20, and is down from 50 on.
	engine := []line{
		{`vllm:generation_tokens_total{model_name="m"}`, 20, 50, rising(600, 20)},
		{`up`, 10, 19.75, constant(0)}, {`up`, 20, 50, constant(1)}, {`up`, 50.25, 60, constant(0)},
	}
	for name, c := range map[string]struct {
		launcher []line
		outages  int
	}{
		"clean start": {[]line{{restarts, 10, 60, constant(0)}}, 1},
		"crashes":     {[]line{{restarts, 10, 60, rising(0.2, 10)}}, 2},
		"no launcher": {nil, 2},
	} {
		r := analyzeMinutes(t, serveLines(t, append(c.launcher, engine...)...), 60)
		if len(r.Incidents) != c.outages || math.Abs(r.DownSeconds-600*float64(c.outages)) > 30 {
			t.Fatalf("%s: down for %g s, in %+v", name, r.DownSeconds, r.Incidents)
		}
		for i, in := range r.Incidents {
			if in.Ongoing != (i == c.outages-1) {
				t.Errorf("%s: only the last is still going on: %+v", name, r.Incidents)
			}
		}
	}
}

func TestHeadroomDoesNotClaimAPeakThatFailed(t *testing.T) {
	t.Parallel()
	// For one step, the load is fivefold and every request is late.
	spike := func(m float64) float64 { return min(max(m-30, 0), 0.25) }
	r := analyzeMinutes(t, serveLines(t,
		line{`vllm:generation_tokens_total{model_name="m"}`, 0, 60, func(m float64) float64 { return 60_000 * (m + 8*spike(m)) }},
		line{`vllm:time_to_first_token_seconds_bucket{model_name="m",le="0.2"}`, 0, 60, func(m float64) float64 { return 100 * (m - spike(m)) }},
		line{`vllm:time_to_first_token_seconds_bucket{model_name="m",le="+Inf"}`, 0, 60, rising(100, 0)}), 60)
	if h := r.Models[0].Headroom; h.Reached || h.HeldUpTo == nil || math.Abs(*h.HeldUpTo-1000) > 1 || !strings.Contains(h.sentence(), "missed at the peak") {
		t.Errorf("%+v: %s", h, h.sentence())
	}
}

func TestThereIsNoCostWithoutTheGPUsOfEveryReplica(t *testing.T) {
	t.Parallel()
	lines := []line{
		{`vllm:generation_tokens_total{model_name="m"}`, 0, 60, rising(60_000, 0)},
		{`DCGM_FI_DEV_POWER_USAGE{job="g",instance="x",UUID="GPU-a"}`, 0, 60, constant(300)},
		{catalog.GPUEngine + `{job="g",instance="x",UUID="GPU-a",model_name="m",engine="a"}`, 0, 60, constant(1)},
		{`vllm:generation_tokens_total{instance="b",model_name="m"}`, 0, 60, rising(50_000, 0)},
	}
	if r := analyzeMinutes(t, serveLines(t, lines[:3]...), 60); r.Cost == nil || r.GPUsFleetWide {
		t.Errorf("one replica with its GPU costs %+v", r.Cost)
	}
	if r := analyzeMinutes(t, serveLines(t, lines...), 60); r.Cost != nil || r.Models[0].Cost != nil || !strings.Contains(r.CostMissing, "only some replicas") {
		t.Errorf("two replicas with the GPU of one cost %+v: %s", r.Cost, r.CostMissing)
	}
	r := analyzeMinutes(t, serveLines(t, lines[0]), 60)
	if r.priced = true; !strings.Contains(r.costFacts()[0].Value, "no GPU was measured") {
		t.Errorf("without GPUs: %v", r.costFacts())
	}
}
