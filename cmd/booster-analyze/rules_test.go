package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
	"gpubooster/internal/sim"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
	"gpubooster/rules"
	"gpubooster/rules/backtest"
)

var rulesEpoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// replayRules backtests the rules for cfg, written with no server, on a server's history.
func replayRules(t *testing.T, cfg *config.Config, url string, from, to time.Time) []backtest.Firing {
	t.Helper()
	cfg.Prometheus.URL = url
	w, err := inventory.Writer(cfg, inventory.Expected())
	if err != nil {
		t.Fatal(err)
	}
	return replay(t, cfg, w, timespan.Span{From: model.Time(from.UnixMilli()), To: model.Time(to.UnixMilli())})
}

func replay(t *testing.T, cfg *config.Config, w query.Writer, span timespan.Span) []backtest.Firing {
	t.Helper()
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		t.Fatal(err)
	}
	set, err := rules.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	if err := set.Write(&text); err != nil {
		t.Fatal(err)
	}
	loaded, err := backtest.Load("rules.yml", text.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	result, err := backtest.Run(t.Context(), client, loaded, span)
	if err != nil {
		t.Fatal(err)
	}
	if len(result.Warnings) > 0 {
		t.Errorf("warnings: %q", result.Warnings)
	}
	return result.Firings
}

func replayScenario(t *testing.T, s sim.Scenario) []backtest.Firing {
	t.Helper()
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		_, err := sim.Play(t.Context(), s, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	return replayRules(t, config.Default(), url, s.Start, s.Start.Add(s.Duration))
}

func TestRulesAreQuietOnGoodDays(t *testing.T) {
	for name, day := range map[string]sim.Scenario{"idle": sim.IdleDay(rulesEpoch), "healthy": sim.HealthyDay(rulesEpoch)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if firings := replayScenario(t, day); len(firings) > 0 {
				t.Errorf("fired: %v", firings)
			}
		})
	}
}

func TestRulesSeeTheDemoIncident(t *testing.T) {
	t.Parallel()
	s := sim.DemoDay(rulesEpoch)
	s.Duration, s.Load, s.Surges[0].From = 2*time.Hour, sim.ConstantLoad(15), time.Hour
	var names []string
	for _, f := range replayScenario(t, s) {
		names = append(names, f.Alert)
		if at := f.Start.Sub(rulesEpoch); at < time.Hour || at > 90*time.Minute && f.Labels["severity"] == "critical" {
			t.Errorf("%s starts after %v, outside the incident", f.Alert, at)
		}
	}
	for _, want := range []string{"HighTTFT", "HighGPUUsage", "KVCachePressure"} {
		if !slices.Contains(names, want) {
			t.Errorf("%s is not among %v", want, names)
		}
	}
}

// A ruleInput gives the value of each series at each minute, or NaN for none.
type ruleInput map[string]func(minute float64) float64

func always(v float64) func(float64) float64 { return func(float64) float64 { return v } }

func perMinute(v float64) func(float64) float64 { return func(m float64) float64 { return v * m } }

func switchAt(minute float64, before, after func(float64) float64) func(float64) float64 {
	return func(m float64) float64 {
		if m < minute {
			return before(m)
		}
		return after(m)
	}
}

var noSample = always(math.NaN())

// engine adds a replica of a model that serves until a minute and is then down.
func (in ruleInput) engine(instance, name string, until float64) ruleInput {
	target := fmt.Sprintf(`job="any",instance=%q,pod=%[1]q`, instance)
	in["up{"+target+"}"] = switchAt(until, always(1), always(0))
	in[fmt.Sprintf(`vllm:generation_tokens_total{%s,model_name=%q}`, target, name)] = switchAt(until, perMinute(6000), noSample)
	return in
}

func (in ruleInput) with(more ruleInput) ruleInput {
	maps.Copy(in, more)
	return in
}

func (in ruleInput) write(h *embedded.History, length time.Duration) error {
	var errs []error
	for at := time.Duration(0); at <= length; at += 30 * time.Second {
		for series, valueAt := range in {
			v := valueAt(at.Minutes())
			if math.IsNaN(v) && math.IsNaN(valueAt(at.Minutes()-0.5)) {
				continue
			} else if math.IsNaN(v) {
				v = math.Float64frombits(value.StaleNaN)
			}
			labels, err := parser.NewParser(parser.Options{}).ParseMetric(series)
			errs = append(errs, err, h.Sample(labels, rulesEpoch.Add(at), v))
		}
	}
	return errors.Join(errs...)
}

func withPreset(cfg *config.Config) { cfg.Objectives = append(slo.Defaults(), slo.Saturated()...) }

func TestRulesOnMadeUpHistories(t *testing.T) {
	const a, b = `job="any",instance="a",pod="a",model_name="m"`, `job="any",instance="b",pod="b",model_name="n"`
	never := math.Inf(1)
	one := func() ruleInput { return ruleInput{}.engine("a", "m", never) }
	memory := func(percent float64) ruleInput {
		return ruleInput{
			`DCGM_FI_DEV_FB_USED{instance="h",gpu="0",UUID="GPU-0"}`: always(percent),
			`DCGM_FI_DEV_FB_FREE{instance="h",gpu="0",UUID="GPU-0"}`: always(100 - percent),
		}
	}
	reserves := func(share string) ruleInput {
		return ruleInput{`vllm:cache_config_info{job="any",instance="a",pod="a",gpu_memory_utilization="` + share + `"}`: always(1)}
	}
	twoQueues := func() ruleInput {
		return one().engine("b", "n", never).with(ruleInput{
			`vllm:num_requests_waiting{` + a + `}`: always(9), `vllm:num_requests_waiting{` + b + `}`: always(9),
			`DCGM_FI_DEV_GPU_UTIL{instance="h",UUID="GPU-0",exported_pod="a"}`: always(100),
			`DCGM_FI_DEV_GPU_UTIL{instance="h",UUID="GPU-1",exported_pod="b"}`: always(20),
			`DCGM_FI_DEV_FB_USED{instance="h",UUID="GPU-0",exported_pod="a"}`:  always(1),
			`DCGM_FI_DEV_FB_USED{instance="h",UUID="GPU-1",exported_pod="b"}`:  always(1),
		})
	}
	replies := func(ok, failed func(float64) float64) ruleInput {
		const series = `http_requests_total{job="any",instance="a",pod="a",handler="/v1/completions",method="POST",status=%q}`
		return one().with(ruleInput{fmt.Sprintf(series, "2xx"): ok, fmt.Sprintf(series, "5xx"): failed})
	}
	probed := ruleInput{}
	for i := range 40 {
		target := fmt.Sprintf(`job="any",instance="r%d"`, i)
		probes := func(m float64) float64 { return math.Floor(m / 2) }
		for _, metric := range []string{"generation_tokens_total", "time_to_first_token_seconds_count", "prefix_cache_queries_total"} {
			probed[`vllm:`+metric+`{model_name="m",`+target+`}`] = probes
		}
		probed[`vllm:time_to_first_token_seconds_bucket{le="0.25",model_name="m",`+target+`}`] = always(0)
		probed[`vllm:prefix_cache_hits_total{model_name="m",`+target+`}`] = always(0)
		probed[`http_requests_total{handler="/v1/completions",method="POST",status="5xx",`+target+`}`] = probes
	}

	for _, c := range []struct {
		name   string
		input  ruleInput
		change func(*config.Config)
		length time.Duration
		// want lists each firing with its model or instance, and "..." if it lasts.
		want []string
	}{
		{name: "down for over a day", length: 27 * time.Hour, input: one().engine("b", "m", never).engine("c", "m", 10), want: []string{"EngineDown c ..."}},
		{name: "half are down", input: one().engine("b", "m", 10), want: []string{"ModelDown m ...", "EngineDown b ..."}},
		{name: "a dead pod is replaced", want: []string{"EngineDown c"}, input: one().engine("b", "m", never).engine("c", "m", 10).
			with(ruleInput{`up{job="any",instance="c",pod="c"}`: switchAt(10, always(1), switchAt(20, always(0), noSample))})},
		{name: "an address changes its model and goes down", want: []string{"ModelDown n ...", "EngineDown a ...", "EngineMetricsAbsent m ...", "AvailabilityBudgetSlowBurn n ..."},
			input: ruleInput{}.engine("a", "m", 15).with(ruleInput{
				`vllm:generation_tokens_total{job="any",instance="a",pod="a",model_name="m"}`: switchAt(10, perMinute(9), noSample),
				`vllm:generation_tokens_total{job="any",instance="a",pod="a",model_name="n"}`: switchAt(10, noSample, switchAt(15, perMinute(9), noSample)),
			})},
		{name: "other software is down", input: one().with(ruleInput{`up{job="node",instance="x"}`: always(0)})},
		{name: "no engine was ever seen", input: ruleInput{`up{job="node",instance="x"}`: always(1)}, want: []string{"EngineMetricsAbsent  ..."}},
		{name: "restarts before any token", want: []string{"EngineCrashLooping a ..."},
			input: one().with(ruleInput{`process_start_time_seconds{job="any",instance="a",pod="a"}`: func(m float64) float64 { return math.Floor(m / 9) }})},
		{name: "one of three requests at night fails", input: replies(func(m float64) float64 { return min(math.Floor(m/10), 2) }, switchAt(30, always(0), always(1)))},
		{name: "a burst of failures pages only while its short window holds it", want: []string{"ErrorBudgetFastBurn m", "ErrorBudgetSlowBurn m ..."},
			input: replies(perMinute(100), func(m float64) float64 { return 50 * min(max(m-10, 0), 5) })},
		{name: "only probes, all slow or failed", input: probed},
		{name: "prefix cache counters alone", change: withPreset, want: []string{"LowKVHitRate m ..."}, input: one().with(ruleInput{
			`vllm:prompt_tokens_total{` + a + `}`:        perMinute(1e5),
			`vllm:prefix_cache_queries_total{` + a + `}`: perMinute(1e5), `vllm:prefix_cache_hits_total{` + a + `}`: perMinute(4e4),
		})},
		{name: "le changes its spelling", want: []string{"HighTTFT m ...", "LatencyBudgetSlowBurn m ..."},
			change: func(cfg *config.Config) { cfg.Objectives[2].Target = 1 },
			input: one().with(ruleInput{
				`vllm:time_to_first_token_seconds_count{` + a + `}`:           perMinute(100),
				`vllm:time_to_first_token_seconds_bucket{le="1",` + a + `}`:   switchAt(30, perMinute(90), noSample),
				`vllm:time_to_first_token_seconds_bucket{le="1.0",` + a + `}`: switchAt(30, noSample, perMinute(90)),
			})},
		{name: "slow within the target's bucket", input: one().with(ruleInput{
			`vllm:time_to_first_token_seconds_count{` + a + `}`:            perMinute(100),
			`vllm:time_to_first_token_seconds_bucket{le="0.1",` + a + `}`:  always(0),
			`vllm:time_to_first_token_seconds_bucket{le="0.25",` + a + `}`: perMinute(100),
		})},
		{name: "memory with no settings", input: one().with(memory(96)), want: []string{"HighGPUMemory h ..."}},
		{name: "memory near the share", input: one().with(memory(97)).with(reserves("0.945"))},
		{name: "memory over the share", input: one().with(memory(99)).with(reserves("0.95")), want: []string{"HighGPUMemory h ..."}},
		{name: "memory near the configured share", input: one().with(memory(97)).with(reserves("0.48")),
			change: func(cfg *config.Config) { cfg.GPUs.ReservedMemory = 0.96 }},
		{name: "GPUs joined by their pods", input: twoQueues(), want: []string{"HighGPUUsage m ..."}},
		{name: "GPUs joined by the exporter", want: []string{"HighGPUUsage m ..."}, input: twoQueues().with(ruleInput{
			`booster_gpu_engine_info{uuid="GPU-0",model_name="m"}`: always(1), `booster_gpu_engine_info{uuid="GPU-1",model_name="n"}`: always(1),
		})},
		{name: "a GPU never answers", want: []string{"GPULost h ..."}, input: one().with(ruleInput{`booster_gpu_up{instance="h",gpu="3"}`: always(0)})},
		{name: "DCGM's last XID never clears", length: 9 * time.Hour, want: []string{"GPUFatalXID h"},
			input: one().with(ruleInput{`DCGM_FI_DEV_XID_ERRORS{instance="h",gpu="0",UUID="GPU-0"}`: switchAt(10, always(0), always(79))})},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			cfg, length := config.Default(), max(c.length, time.Hour)
			if c.change != nil {
				c.change(cfg)
			}
			url := embeddedtest.Serve(t, func(h *embedded.History) error { return c.input.write(h, length) })
			var got []string
			for _, f := range replayRules(t, cfg, url, rulesEpoch, rulesEpoch.Add(length)) {
				subject, named := f.Labels[model.InstanceLabel]
				if !named {
					subject = f.Labels["model_name"]
				}
				words := []string{f.Alert, string(subject)}
				if f.FiringAtEnd {
					words = append(words, "...")
				}
				got = append(got, strings.Join(words, " "))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
