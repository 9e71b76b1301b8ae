//go:build vllm && peers && linux

package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"gonum.org/v1/gonum/stat"

	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/timespan"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
)

// recordedTrial is written last, so a folder that has one is whole.
const recordedTrial = "trial.json"

// trialFlags are those of the server whose history is fitted. A later flag overrides an earlier one.
var trialFlags = []string{"--max-model-len=8192", "--max-num-seqs=256", "--max-num-batched-tokens=8192"}

// A capacityTrial is what was measured on one server.
type capacityTrial struct {
	Levels []trialLevel
	// History is the time of the light loads, if there were any.
	History timespan.Span
}

// A trialLevel is an open loop. Strain is the largest ratio of a latency to its objective.
type trialLevel struct{ Rate, Strain float64 }

// capacity returns the rate at a strain of 1. Each percentile is noisy, so a line is fitted through all levels.
func (c capacityTrial) capacity() float64 {
	var rates, strains []float64
	for _, level := range c.Levels {
		rates, strains = append(rates, math.Log(level.Rate)), append(strains, math.Log(level.Strain))
	}
	intercept, slope := stat.LinearRegression(rates, strains, nil, false)
	return math.Exp(-intercept / slope)
}

// recordTrial starts vLLM with further flags and measures its capacity. With none, it also records a history of light loads.
func recordTrial(t *testing.T, dir string, flags []string) {
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	s := &realStack{host: &host{t: t, dir: dir}}
	stopEngine := s.serveDirectly(slices.Concat(trialFlags, flags))
	trial := capacityTrial{Levels: s.searchCapacity()}
	if len(flags) == 0 {
		trial.History = s.recordLightLoads(trial.capacity())
	}
	stopEngine()
	if text, err := json.Marshal(trial); err != nil {
		t.Fatal(err)
	} else if err := os.WriteFile(filepath.Join(dir, recordedTrial), text, 0o600); err != nil {
		t.Fatal(err)
	}
}

func readTrial(t *testing.T, dir string) (trial capacityTrial) {
	text, err := os.ReadFile(filepath.Join(dir, recordedTrial))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &trial); err != nil {
		t.Fatal(err)
	}
	return trial
}

// searchCapacity steps up after a level that met the objectives and down after one that did not. It uses no forecast.
func (s *realStack) searchCapacity() (levels []trialLevel) {
	rate := 0.7 * *s.runTrialLevel(loadtest.Level{Concurrency: 24, Requests: 72}).RequestRate
	for _, stride := range []float64{1.3, 1.2, 1.15, 1.1, 1.1, 1.1} {
		run := s.runTrialLevel(openLoop(rate, 45*time.Second))
		level := trialLevel{Rate: *run.SendRate}
		for _, o := range trialConfig(s.t).ForLoadTest("tiny") {
			if value, isKnown := run.Figure(o.Figure); isKnown && o.Figure.IsLatency() {
				level.Strain = max(level.Strain, value.Value/o.Target)
			}
		}
		load, _ := os.ReadFile("/proc/loadavg") // It is only logged.
		s.t.Logf("%.2f requests/s: strain %.2f; the host's load was %.14s", level.Rate, level.Strain, load)
		if levels = append(levels, level); level.Strain > 1 {
			stride = 1 / stride
		}
		rate *= stride
	}
	return levels
}

func (s *realStack) recordLightLoads(capacity float64) (span timespan.Span) {
	s.cmd, s.said = s.start("--engine-url", s.engine, "--data-dir", filepath.Join(s.dir, recordedData), "--scrape-interval=2s")
	s.prometheus = s.said(`--prometheus-url (\S+)`)
	embeddedtest.Await(s.t, s.prometheus, `up{job="engine"} == 1`)
	span.From = model.Now()
	for _, share := range []float64{0.15, 0.25, 0.35, 0.45} {
		run := s.runTrialLevel(openLoop(share*capacity, 75*time.Second))
		s.t.Logf("history at %.0f%% of the capacity", 100**run.SendRate/capacity)
	}
	span.To = model.Now()
	s.settle()
	s.stop()
	return span
}

// openLoop ends by a count, so that no request is cut.
func openLoop(rate float64, about time.Duration) loadtest.Level {
	return loadtest.Level{Rate: rate, Arrivals: loadtest.Poisson, Requests: int(rate * about.Seconds())}
}

// runTrialLevel sends prompts of 2,000 to 4,000 tokens with a common beginning, for replies of 30 to 90.
func (s *realStack) runTrialLevel(level loadtest.Level) *result.Run {
	run, err := s.tester(s.engine, func(opts *loadtest.Options) {
		opts.OutDir = filepath.Join(s.dir, recordedRuns)
		w := &opts.Workload
		w.LeastInputTokens, w.InputTokens, w.LeastOutputTokens, w.OutputTokens = 2000, 4000, 30, 90
		w.SharedPrefix, w.Seed = 0.4, uint64(level.Requests)
	}).Run(s.t.Context(), level)
	if err != nil || run.Requests.OK != level.Requests {
		s.t.Fatalf("%v: %+v", err, run)
	}
	return run
}
