package resultfile

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"gpubooster/loadtest/result"
)

// The files of one EvalScope run.
const (
	evalScopeSummary     = "benchmark_summary.json"
	evalScopePercentiles = "benchmark_percentile.json"
	evalScopeArguments   = "benchmark_args.json"
)

func isEvalScope(o object) bool {
	return o.has("Succeed requests", "Success Requests", "Number of concurrency", "Time taken for tests (s)", "Test Duration (s)")
}

// readEvalScope reads a summary with the files beside it. Keys are listed from
// the newest release to the oldest.
func readEvalScope(o object) *result.Run {
	o.require("Success Requests", "Succeed requests")
	r := newRun("evalscope", o.file.path)
	r.Requests = result.Requests{OK: orZero(o.count("Success Requests", "Succeed requests")), Failed: o.count("Failed Requests")}
	r.DurationSeconds = o.number("Test Duration (s)", "Time taken for tests (s)", "Time taken for tests (senconds)") // Sic.
	r.RequestRate = o.number("Req Throughput (req/s)", "Request throughput (req/s)", "Average QPS")
	r.OutputRate = o.number("Output Throughput (tok/s)", "Output token throughput (tok/s)", "Throughput(average tokens/s)")
	r.TotalRate = o.number("Total Throughput (tok/s)", "Total token throughput (tok/s)")
	r.InputTokens = tokens(times(o.number("Avg Input Tokens", "Average input tokens per request"), r.Requests.OK))
	r.OutputTokens = tokens(times(o.number("Avg Output Tokens", "Average output tokens per request"), r.Requests.OK))

	r.Scenario.Concurrency, r.Scenario.Rate = int(o.setting("Concurrency", "Number of concurrency")), o.setting("Request Rate (req/s)")
	r.Scenario.GPUs = int(o.setting("Device Count"))
	for _, arguments := range evalScopeCompanion(o, evalScopeArguments) {
		r.Scenario.Model, r.Scenario.Rate = arguments.text("model"), cmp.Or(r.Scenario.Rate, arguments.setting("rate"))
	}

	rows := evalScopeCompanion(o, evalScopePercentiles)
	if len(rows) == 0 {
		r.Warnings = append(r.Warnings, "There are no percentiles: "+evalScopePercentiles+" is not beside the summary.")
	}
	latency := func(column string, means ...string) *result.Latency {
		var d distribution
		d.set("mean", evalScopeSeconds(o, means...))
		for _, row := range rows {
			row.require("Percentiles", "Percentile")
			d.set("p"+strings.TrimSuffix(row.text("Percentiles", "Percentile"), "%"), evalScopeSeconds(row, column))
		}
		return d.latency()
	}
	r.TTFT = latency("TTFT", "Avg TTFT", "TTFT", "Average time to first token")
	r.E2E = latency("Latency", "Avg Latency", "Average latency")
	gaps := "ITL"
	if o.has("Average QPS") && len(rows) > 0 && !rows[0].has("ITL (s)") {
		gaps = "TPOT" // Up to 0.13 that column holds the gaps between chunks.
	}
	r.ITL = latency(gaps, "Avg ITL", "ITL", "Average inter-token latency", "Average package latency")
	if o.has("Average package latency (s)", "Average QPS") {
		r.Warnings = append(r.Warnings, "TPOT is left out: before 0.17.1, EvalScope means something else by it.")
	} else {
		r.TPOT = latency("TPOT", "Avg TPOT", "TPOT", "Average time per output token")
	}
	return r
}

// evalScopeSeconds reads the first of the names that o has, in whichever unit.
func evalScopeSeconds(o object, names ...string) *float64 {
	for _, name := range names {
		if v := cmp.Or(o.number(name+" (s)"), over(o.number(name+" (ms)"), milliseconds)); v != nil {
			return v
		}
	}
	return nil
}

// evalScopeCompanion reads a file beside the summary, if there is one. A prefix
// or suffix that was added to the summary's name is expected on it too.
func evalScopeCompanion(summary object, name string) []object {
	dir, own := filepath.Split(summary.file.path)
	before, after, found := strings.Cut(own, strings.TrimSuffix(evalScopeSummary, ".json"))
	if !found {
		return nil
	}
	f, err := open(filepath.Join(dir, before+strings.TrimSuffix(name, ".json")+after))
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			summary.file.err = cmp.Or(summary.file.err, err)
		}
		return nil
	}
	f.parent = summary.file
	return f.objects
}
