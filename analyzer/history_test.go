package analyzer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/slo"
)

const (
	tokens  = `vllm:generation_tokens_total{model_name="m"}`
	prompts = `vllm:prompt_tokens_total{model_name="m"}`
	ttft    = `vllm:time_to_first_token_seconds_bucket{model_name="m",%s}`
	replies = `http_requests_total{handler="/v1/completions",method="POST",status="%s"}`
)

// steady is 100 tokens a second from a process that has run for long.
var steady = line{tokens, -10, 120, rising(6000, -1000)}

func on(instance, series string) string {
	return strings.Replace(series, "{", `{instance="`+instance+`",`, 1)
}

func TestQuantileBounds(t *testing.T) {
	t.Parallel()
	usual := map[string]float64{"0.1": 50, "0.25": 99, "1.0": 100, "+Inf": 100}
	for name, c := range map[string]struct {
		lines        []line
		lower, upper float64
		verdict      slo.Verdict
	}{
		"the target is inside a bucket": {buckets(ttft, -10, 120, -10, usual), 0.1, 0.25, slo.Undetermined},
		"all in the first bucket":       {buckets(ttft, -10, 120, -10, map[string]float64{"0.2": 9, "+Inf": 9}), 0, 0.2, slo.Met},
		"just over an edge":             {buckets(ttft, -10, 120, -10, map[string]float64{"0.2": 94, "0.4": 100, "+Inf": 100}), 0.2, 0.4, slo.Missed},
		"over the last edge":            {buckets(ttft, -10, 120, -10, map[string]float64{"60": 1, "+Inf": 9}), 60, math.Inf(1), slo.Missed},
		"replicas share only some edges": {slices.Concat(buckets(ttft, -10, 120, -10, usual),
			buckets(on("b", ttft), -10, 120, -10, map[string]float64{"0.1": 50, "0.2": 100, "1": 100, "+Inf": 100})), 0.1, 0.25, slo.Undetermined},
		"a restart brings another edge": {slices.Concat(buckets(ttft, -10, 0.5, -10, usual),
			buckets(ttft, 0.75, 120, 0.75, map[string]float64{"0.1": 50, "0.2": 97, "0.25": 99, "1.0": 100, "+Inf": 100})), 0.1, 0.25, slo.Undetermined},
		"a histogram under other labels came first": {slices.Concat(buckets(ttft, 0.65, 120, 0.4, usual),
			[]line{{`vllm:time_to_first_token_seconds_count{model_name="m"}`, 0.65, 120, rising(100, 0.4)}},
			buckets(strings.Replace(ttft, "%s", `engine="1",%s`, 1), 0.4, 0.4, 0, map[string]float64{"0.1": 0, "0.25": 0, "1.0": 0, "+Inf": 0})), 0.1, 0.25, slo.Undetermined},
		"an upgrade of Prometheus respells an edge": {slices.Concat(
			buckets(ttft, -10, 60, -10, map[string]float64{"0.5": 10, "1": 100, "+Inf": 100}),
			buckets(ttft, 60.25, 120, -10, map[string]float64{"0.5": 10, "1.0": 100, "+Inf": 100})), 0.5, 1, slo.Missed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := analyzeMinutes(t, serveLines(t, c.lines...), 120)
			if got := r.wantVerdict(t, "ttft_p95", c.verdict).Value; got.Lower != c.lower || got.Upper != c.upper {
				t.Errorf("bounds = %v, want %g to %g", got, c.lower, c.upper)
			}
			if err := json.NewEncoder(io.Discard).Encode(r); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestUndeterminedNamesTheNearestEdges(t *testing.T) {
	t.Parallel()
	r := analyzeMinutes(t, serveLines(t, buckets(ttft, -10, 120, -10, map[string]float64{"0.1": 50, "0.25": 100, "+Inf": 100})...), 120)
	o := r.wantVerdict(t, "ttft_p95", slo.Undetermined)
	if want := []Edge{{0.1, 0.5, slo.Missed}, {0.25, 1, slo.Met}}; !slices.Equal(o.Edges, want) {
		t.Errorf("edges = %v, want %v", o.Edges, want)
	}
	if b := o.BudgetUsed; b.Lower != 0 || math.Abs(b.Upper-10) > 1e-9 {
		t.Errorf("budget used = %v, want 0 to 10", b)
	}
	if *r.Score != 25 {
		t.Errorf("score = %g, but only availability was proved", *r.Score)
	}
}

// vLLM counts no finish for a client that hangs up, and none for a request that it refuses.
func TestFinishedRequestsAloneProveNoAvailability(t *testing.T) {
	t.Parallel()
	r := analyzeMinutes(t, serveLines(t, steady, line{prompts, -10, 120, rising(3010, -10)},
		line{`vllm:request_success_total{model_name="m",finished_reason="stop"}`, -10, 120, rising(10, -10)},
		line{`vllm:request_success_total{model_name="m",finished_reason="abort"}`, -10, 120, constant(0)}), 120)
	r.wantVerdict(t, "error_ratio", slo.NoData)
}

func TestIdleDownAndUnmeasuredDiffer(t *testing.T) {
	t.Parallel()
	served := func(from, to float64) []line {
		return []line{{tokens, from, to, rising(6000, from)}, {fmt.Sprintf(replies, "2xx"), from, to, rising(60, from)}, {"up", from, to, constant(1)}}
	}
	t.Run("idle", func(t *testing.T) {
		r := analyzeMinutes(t, serveLines(t, append(buckets(ttft, -10, 120, 0, map[string]float64{"0.1": 0, "+Inf": 0}), line{tokens, -10, 120, constant(5)})...), 120, withPreset)
		if r.State != Idle || r.Coverage != 1 {
			t.Errorf("state %s with coverage %g", r.State, r.Coverage)
		}
		r.wantVerdict(t, "ttft_p95", slo.NoData)
		r.wantVerdict(t, "error_ratio", slo.NoData)
		r.wantVerdict(t, "throughput", slo.Missed)
	})
	t.Run("down", func(t *testing.T) {
		r := analyzeMinutes(t, serveLines(t, slices.Concat(served(-10, 30), []line{{"up", 30.25, 89.75, constant(0)}}, served(90, 120))...), 120)
		if r.DownSeconds != 3600 || r.UnmeasuredSeconds != 0 || r.Coverage != 0.5 {
			t.Errorf("down %g s, unmeasured %g s, coverage %g", r.DownSeconds, r.UnmeasuredSeconds, r.Coverage)
		}
		r.wantFigures(t, 0, map[string]float64{"output_tokens_per_second": 50, "low_output_tokens_per_second": 0, "availability_ratio": 0.5})
		r.wantVerdict(t, "availability", slo.Missed)
	})
	t.Run("not measured", func(t *testing.T) {
		r := analyzeMinutes(t, serveLines(t, slices.Concat(served(-10, 30), served(90, 120))...), 120)
		if r.DownSeconds != 0 || r.UnmeasuredSeconds != 3600 {
			t.Errorf("down %g s, unmeasured %g s", r.DownSeconds, r.UnmeasuredSeconds)
		}
		r.wantFigures(t, 0, map[string]float64{"output_tokens_per_second": 100})
	})
	t.Run("a successor that never comes up is down", func(t *testing.T) {
		r := analyzeMinutes(t, serveLines(t, append(served(-10, 30), line{`up{instance="b"}`, 30.25, 120, constant(0)})...), 120)
		if r.DownSeconds != 5400 || r.Models[0].DownSeconds != 5400 {
			t.Errorf("down %g s, want 5400", r.DownSeconds)
		}
		r.wantVerdict(t, "availability", slo.Missed)
	})
	t.Run("a replica that is down beside another is named", func(t *testing.T) {
		r := analyzeMinutes(t, serveLines(t, append(served(-10, 120), line{`up{instance="b"}`, -10, 120, constant(0)})...), 120)
		if r.DownSeconds != 0 || !strings.Contains(strings.Join(r.Warnings, ""), "b for 2h") {
			t.Errorf("down %g s, warnings %q", r.DownSeconds, r.Warnings)
		}
	})
	t.Run("a quiet replica does not speak for a busy one", func(t *testing.T) {
		quiet := append(buckets(on("b", ttft), -10, 120, -10, map[string]float64{"0.1": 9, "+Inf": 9}), line{on("b", tokens), -10, 120, rising(9, -10)})
		analyzeMinutes(t, serveLines(t, append(quiet, steady)...), 120).wantVerdict(t, "ttft_p95", slo.Undetermined)
	})
	t.Run("a metric that vanishes does not pass", func(t *testing.T) {
		r := analyzeMinutes(t, serveLines(t, append(buckets(ttft, -10, 20, -10, map[string]float64{"0.1": 9, "+Inf": 9}), steady)...), 120)
		r.wantVerdict(t, "ttft_p95", slo.Undetermined)
	})
}

func TestRecountedLookupsGiveOnlyBounds(t *testing.T) {
	t.Parallel()
	r := analyzeMinutes(t, serveLines(t, steady, line{prompts, -10, 120, rising(1000, -10)},
		line{`vllm:prefix_cache_queries_total{model_name="m"}`, -10, 120, rising(3000, -10)},
		line{`vllm:prefix_cache_hits_total{model_name="m"}`, -10, 120, rising(1800, -10)}), 120, withPreset)
	r.wantVerdict(t, "cache_hit_ratio", slo.Undetermined)
	if !strings.Contains(strings.Join(r.Warnings, ""), "unreliable") {
		t.Errorf("warnings = %q", r.Warnings)
	}
	if reason := r.Missing["lmcache_hit_ratio"]; !strings.Contains(string(reason), "PROMETHEUS_MULTIPROC_DIR") {
		t.Errorf("LMCache is missing because %q", reason)
	}
}

func TestModelsAreJudgedApart(t *testing.T) {
	t.Parallel()
	const odd = "a|b\"c<script>\n"
	url := serveLines(t,
		line{`vllm:generation_tokens_total{model_name="m",node="x"}`, -10, 120, steady.value},
		line{`vllm:generation_tokens_total{instance="b.*",model_name="a|b\"c<script>\n",node="y"}`, -10, 120, rising(600, -10)},
		line{`http_requests_total{instance="b.*",node="y",handler="/v1/x",status="5xx"}`, -10, 120, rising(1, -10)},
		line{`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="1",Hostname="x"}`, -10, 120, constant(100)},
		line{`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="2",Hostname="y"}`, -10, 120, constant(20)},
		line{`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="2",Hostname="another workload"}`, -10, 120, constant(20)},
		line{`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="3",Hostname="another workload"}`, -10, 120, constant(100)})
	join := func(c *config.Config) { c.Scheme.EngineLabel, c.Scheme.GPULabel = "node", "Hostname" }
	r := analyzeMinutes(t, url, 120, join, func(c *config.Config) {
		own := slo.Objective{Figure: figure.Throughput, Comparison: slo.AtLeast, Target: 95}
		c.Objectives, c.Overrides = slo.Saturated(), []config.Override{{Match: promql.Selector{}.OneOf(catalog.ModelLabel, "m"), Edits: config.Edits{{Objective: own}}}}
	})
	if len(r.Models) != 2 || r.Models[0].Name != odd {
		t.Fatalf("models = %+v", r.Models)
	}
	r.wantFigures(t, 0.002, map[string]float64{"output_tokens_per_second": 110, "gpu_utilization_ratio": 0.6})
	r.Models[0].wantFigures(t, 0, map[string]float64{"output_tokens_per_second": 10, "error_ratio": 1, "gpu_utilization_ratio": 0.2})
	if o := r.Models[1].wantVerdict(t, "throughput", slo.Met); !o.Narrow || *r.Models[1].Score != 50 {
		t.Errorf("narrow %t, score %g", o.Narrow, *r.Models[1].Score)
	}

	one := analyzeMinutes(t, url, 120, join, func(c *config.Config) { c.Prometheus.Selector.Text = `model_name=~"a.*"` })
	one.wantFigures(t, 0, map[string]float64{"output_tokens_per_second": 10, "error_ratio": 1, "gpu_utilization_ratio": 0.2})
}

// Totals are exact however replicas crash, pause and burst, because the truth
// here is the sum of what each scrape added.
func TestTotalsAreExactUnderRandomFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		rng := rand.New(rand.NewPCG(seed, 1))
		length := []float64{5, 47, 600, 3000}[seed%4]
		interval := []float64{1.0 / 12, 0.25, 1}[seed%3]
		want := map[string]float64{}
		url := embeddedtest.Serve(t, func(h *embedded.History) (err error) {
			for _, instance := range []string{"a", "b", "c"} {
				names := map[string]string{"output_tokens": tokens, "preemptions": `vllm:num_preemptions_total{model_name="m"}`, "http_errors": fmt.Sprintf(replies, "5xx")}
				series, values := map[string]labels.Labels{}, map[string]float64{}
				for figure, name := range names {
					series[figure] = parseSeries(t, on(instance, name))
				}
				succeeded := parseSeries(t, on(instance, fmt.Sprintf(replies, "2xx")))
				start := parseSeries(t, on(instance, "process_start_time_seconds{}"))
				started, quietUntil := -1000.0, math.Inf(-1)
				for m := -10 + rng.Float64()*interval; m <= length; m += interval {
					safe := m > 2*interval && m < length-10
					switch fault := rng.Float64() * length / interval; {
					case safe && m > quietUntil+interval && fault < 3:
						clear(values)
						started, quietUntil = m, m+float64(rng.IntN(3))*3
					case safe && m > quietUntil+interval && fault < 6:
						quietUntil = m + rng.Float64()*8
					}
					for _, figure := range []string{"output_tokens", "preemptions", "http_errors"} {
						added := float64(rng.IntN(3000) + 1)
						if figure != "output_tokens" {
							added = math.Floor(added / 2900)
						}
						if m < quietUntil && values["output_tokens"] == 0 || m == started {
							added = 0
						}
						if values[figure] += added; m > 0 {
							want[figure] += added
						}
						if m >= quietUntil && (figure != "http_errors" || values[figure] > 0) {
							err = errors.Join(err, h.Sample(series[figure], minute(m), values[figure]))
						}
					}
					if m >= quietUntil {
						err = errors.Join(err, h.Sample(succeeded, minute(m), values["output_tokens"]), h.Sample(start, minute(m), float64(minute(started).Unix())))
					}
				}
			}
			return err
		})
		if want["http_errors"] == 0 {
			delete(want, "http_errors")
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { analyzeMinutes(t, url, length).wantFigures(t, 0, want) })
	}
}

func TestARestartIsNotBlamedForEarlierSlowness(t *testing.T) {
	t.Parallel()
	// Replica a is slow for half a minute. Then b is killed, and is back 45 s later.
	burst := func(m float64) float64 { return 1000 * min(max(m-10.25, 0), 0.5) }
	fast := func(m float64) float64 { return 100 * (m + 10) }
	up := func(m float64) float64 {
		if m > 10.75 && m < 11.5 {
			return 0
		}
		return 1
	}
	r := analyzeMinutes(t, serveLines(t, steady,
		line{fmt.Sprintf(ttft, `le="0.2"`), -10, 20, fast},
		line{fmt.Sprintf(ttft, `le="+Inf"`), -10, 20, func(m float64) float64 { return fast(m) + burst(m) }},
		line{on("b", tokens), -10, 10.75, rising(6000, -1000)},
		line{on("b", tokens), 11.5, 20, rising(6000, 11.5)},
		line{`up{instance="b"}`, -10, 20, up},
	), 20)
	i := slices.IndexFunc(r.Findings, func(f diagnose.Finding) bool { return f.ID == "restarts" })
	if len(r.Incidents) != 1 || i < 0 || r.Findings[i].Kind != diagnose.Note {
		t.Errorf("incidents %+v, findings %+v", r.Incidents, r.Findings)
	}
}
