package analyzer

import (
	"math"
	"testing"
	"time"

	"github.com/prometheus/common/model"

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
	// The engine loads from minute 10 to 20, and is down from 50 on.
	engine := []line{
		{`vllm:generation_tokens_total{model_name="m"}`, 20, 50, rising(600, 20)},
		{`up`, 10, 19.75, constant(0)}, {`up`, 20, 50, constant(1)}, {`up`, 50.25, 60, constant(0)},
	}
	r := analyzeMinutes(t, serveLines(t, engine...), 60)
	if len(r.Incidents) != 1 || !r.Incidents[0].Ongoing || math.Abs(r.DownSeconds-600) > 30 {
		t.Errorf("down for %g s, in %+v", r.DownSeconds, r.Incidents)
	}
}
