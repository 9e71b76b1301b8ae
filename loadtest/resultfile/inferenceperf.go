package resultfile

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpubooster/internal/files"
	"gpubooster/loadtest/result"
)

// The files of one inference-perf run.
const (
	inferencePerfSuffix  = "_lifecycle_metrics"
	inferencePerfSummary = "summary" + inferencePerfSuffix + ".json"
	inferencePerfStages  = "stage_*" + inferencePerfSuffix + ".json"
)

func isInferencePerf(o object) bool { return o.has("load_summary") && o.has("successes") }

// readInferencePerf reads a stage, or the summary of all. Its times are in seconds.
func readInferencePerf(o object) *result.Run {
	r := newRun("inference-perf", o.file.path)
	r.Name = strings.TrimSuffix(r.Name, inferencePerfSuffix)
	r.Scenario.Model = inferencePerfModel(filepath.Dir(o.file.path))
	load, successes, failures := o.at("load_summary"), o.at("successes"), o.at("failures")
	// A stage of concurrent streams has a requested rate too, which is only its number of requests.
	if r.Scenario.Concurrency = int(load.setting("concurrency")); r.Scenario.Concurrency == 0 {
		r.Scenario.Rate = load.setting("requested_rate")
	}

	successes.require("count")
	r.Requests = result.Requests{OK: orZero(successes.count("count")), Failed: failures.count("count")}
	if labels := failures.at("by_label"); len(labels.fields) > 0 {
		r.Failures = map[string]*result.Failure{}
		for _, label := range labels.keys() {
			f := &result.Failure{Count: orZero(labels.at(label).count("count"))}
			if messages := labels.at(label).objects("messages"); len(messages) > 0 {
				f.Example = messages[0].text("message")
			}
			r.Failures[label] = f
		}
	}

	rates := successes.at("throughput")
	r.DurationSeconds, r.RequestRate = o.number("benchmark_time_seconds"), rates.number("requests_per_sec")
	r.OutputRate, r.TotalRate = rates.number("output_tokens_per_sec"), rates.number("total_tokens_per_sec")
	// The counts follow from the rates, which may use either the server's tokens or the client's.
	if perSecond := orZero(r.RequestRate); perSecond > 0 {
		r.DurationSeconds = cmp.Or(r.DurationSeconds, new(float64(r.Requests.OK)/perSecond))
		r.InputTokens = tokens(over(times(rates.number("input_tokens_per_sec"), r.Requests.OK), perSecond))
		r.OutputTokens = tokens(over(times(r.OutputRate, r.Requests.OK), perSecond))
	}

	const tolerance = 0.05 // Its tokenizer and the server's differ a little even for the same model.
	if server := orZero(successes.at("output_tokens").number("total")); server > 0 && math.Abs(float64(orZero(r.OutputTokens))-server) > tolerance*server {
		r.Warnings = append(r.Warnings, fmt.Sprintf("Its rates, TPOT and ITL rest on %d output tokens by its own tokenizer, but the server counted %.0f.", orZero(r.OutputTokens), server))
	}

	latency := func(name string) *result.Latency {
		return new(distribution).addStatistics(successes.at("latency", name), "", seconds).latency()
	}
	r.TTFT, r.E2E = latency("time_to_first_token"), latency("request_latency")
	r.TPOT, r.ITL = latency("time_per_output_token"), latency("inter_token_latency")
	return r
}

// inferencePerfModel returns the model that the configuration in a run's folder names, or "".
func inferencePerfModel(dir string) string {
	var config struct {
		Server struct {
			Model string `yaml:"model_name"`
		}
	}
	text, err := files.Head(filepath.Join(dir, "config.yaml"), 1<<20)
	if err != nil || yaml.Unmarshal(text, &config) != nil {
		return ""
	}
	return config.Server.Model
}

// restatesStages reports whether an inference-perf file only sums up, splits or details the stages beside it.
func restatesStages(path string) bool {
	dir, name := filepath.Split(path)
	if !strings.HasSuffix(name, inferencePerfSuffix+".json") || strings.HasPrefix(name, "stage_") {
		return false
	}
	if name != inferencePerfSummary {
		return strings.HasPrefix(name, "per_") || strings.HasPrefix(name, "adapter_")
	}
	stages, _ := fs.Glob(os.DirFS(filepath.Clean(dir)), inferencePerfStages) // The pattern is sound.
	return len(stages) > 0
}
