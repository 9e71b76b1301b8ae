//go:build vllm && peers && linux

package main

import (
	"cmp"
	"flag"
	"math"
	"os"
	"path/filepath"
	"testing"

	"gpubooster/analyzer"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/engine"
)

var trialsInto = flag.String("trials", "", "folder that keeps each server's load tests; those that it has are only judged again")

// trialServers differ from the first, whose history is fitted, by some flags.
var trialServers = []struct {
	name  string
	flags []string
}{
	{"fitted", nil},
	{"four-sequences", []string{"--max-num-seqs=4"}},
	{"eight-sequences", []string{"--max-num-seqs=8"}},
	{"small-budget", []string{"--max-num-batched-tokens=128", "--max-num-seqs=128"}},
	{"small-kv-cache", []string{"--num-gpu-blocks-override=800"}},
	{"no-prefix-cache", []string{"--no-enable-prefix-caching"}},
}

// A judgedServer has its capacities in requests a second.
type judgedServer struct {
	name               string
	measured, forecast float64
}

func TestForecastOnVLLM(t *testing.T) {
	root := cmp.Or(*trialsInto, t.TempDir())
	isRecorded := t.Run("record", func(t *testing.T) {
		for _, server := range trialServers {
			t.Run(server.name, func(t *testing.T) {
				t.Parallel()
				dir := filepath.Join(root, server.name)
				if _, err := os.Stat(filepath.Join(dir, recordedTrial)); err != nil {
					recordTrial(t, dir, server.flags)
				}
			})
		}
	})
	if !isRecorded {
		return
	}

	forecastWith := fitHistory(t, filepath.Join(root, trialServers[0].name))
	var judged []judgedServer
	for _, server := range trialServers {
		f, measured := forecastWith(server.flags), readTrial(t, filepath.Join(root, server.name)).capacity()
		rate := f.Capacity.Rate
		t.Logf("%-16s measured %.2f, forecast %.2f (%.2f to %.2f), %+.1f%%, limited by %s; %v",
			server.name, measured, rate.Value, rate.Low, rate.High, 100*(rate.Value/measured-1), f.Capacity.Limit, f.Check)
		judged = append(judged, judgedServer{server.name, measured, rate.Value})
	}
	if fitted := judged[0]; !(math.Abs(fitted.forecast/fitted.measured-1) <= 0.1) {
		t.Errorf("the fitted server's capacity is %.2f, and the forecast of %.2f is not within 10%%", fitted.measured, fitted.forecast)
	}
	requireOrder(t, judged)
}

// fitHistory returns a function that does what booster-analyze forecast does with --set.
func fitHistory(t *testing.T, dir string) func(flags []string) planning.Forecast {
	cfg := trialConfig(t)
	cfg.Prometheus.URL = embeddedtest.ServeDir(t, filepath.Join(dir, recordedData))
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	m, err := a.Measure(t.Context(), readTrial(t, dir).History)
	if err != nil {
		t.Fatal(err)
	}
	return func(flags []string) planning.Forecast {
		changes, err := engine.ParseChanges(flags)
		if err != nil {
			t.Fatal(err)
		}
		answer, err := planning.Plan(t.Context(), m, cfg, planning.Question{Changes: changes})
		if err != nil || len(answer.Forecasts) != 1 {
			t.Fatalf("%v: %+v", err, answer)
		}
		return answer.Forecasts[0]
	}
}

// trialConfig has objectives that suit the stand-in at half speed, where a lone prompt takes over a tenth of a second.
func trialConfig(t *testing.T) *config.Config {
	cfg, err := config.Parse([]byte("objectives: {ttft_p95: 1s, tpot_p95: 60ms, itl_p95: off}"))
	if err != nil {
		t.Fatal(err)
	}
	cfg.Engine.ServedModelName, cfg.Engine.Args = "tiny", trialFlags
	return cfg
}

// requireOrder requires the right order for nine in ten of the pairs whose capacities differ by over 10%.
func requireOrder(t *testing.T, servers []judgedServer) {
	var pairs, right int
	for _, more := range servers {
		for _, less := range servers {
			if more.measured <= 1.1*less.measured {
				continue
			}
			pairs++
			if more.forecast > less.forecast {
				right++
			} else {
				t.Logf("%s takes more than %s, and the forecast does not say so", more.name, less.name)
			}
		}
	}
	t.Logf("%d of %d pairs are in the right order", right, pairs)
	if pairs < 10 || 10*right < 9*pairs {
		t.Error("want at least ten pairs, and nine in ten of them in the right order")
	}
}
