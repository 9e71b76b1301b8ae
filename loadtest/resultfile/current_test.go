package resultfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Each folder in testdata is what that release wrote against the simulator, less keys and files that are not read.
func TestCurrentReleases(t *testing.T) {
	for dir, c := range map[string]struct {
		runs int
		last figures
	}{
		"aiperf-0.13.0": {1, figures{
			"scenario.concurrency": 2, "scenario.input_tokens": 64, "requests.ok": 8, "output_tokens": 128, "output_tokens_per_second": 42.55856, "ttft_seconds.p95": 0.195633,
		}},
		"evalscope-1.16.0": {1, figures{
			"scenario.concurrency": 4, "scenario.rate": absent, "requests.ok": 8, "output_tokens": 128, "output_tokens_per_second": 139.7247,
			"ttft_seconds.mean": 0.0547, "ttft_seconds.p95": 0.1282926, "itl_seconds.mean": 0.02426,
		}},
		"guidellm-0.8.1": {2, figures{
			"scenario.concurrency": 4, "scenario.input_tokens": 64, "requests.ok": 8, "output_tokens": 128, "output_tokens_per_second": 132.7652,
			"ttft_seconds.mean": 0.0591916, "tpot_seconds.mean": 0.020192, "itl_seconds": absent,
		}},
		"inference-perf-0.7.0": {2, figures{
			"scenario.concurrency": 4, "scenario.rate": absent, "requests.ok": 8, "requests.failed": 0, "input_tokens": 73, "output_tokens": 555,
			"output_tokens_per_second": 428.25099, "ttft_seconds.p50": 0.0490232, "e2e_seconds.p95": 0.377544, "warnings.#": 1,
		}},
	} {
		last := load(t, c.runs, filepath.Join("testdata", dir))[c.runs-1]
		if c.last.check(t, last); last.Scenario.Model != "sim-32b" {
			t.Errorf("%s: the model is %q", dir, last.Scenario.Model)
		}
	}
}

func TestEachMeasuredPhaseOfAIPerfIsARun(t *testing.T) {
	text, err := os.ReadFile("testdata/aiperf-0.13.0/profile_export_aiperf.json")
	if err != nil {
		t.Fatal(err)
	}
	summary := strings.Replace(string(text), `{"name":"profiling",`, `{"name":"heavy","kind":"profiling","rate":5},{"name":"profiling",`, 1)
	f := folder{}
	for _, dir := range []string{".", "phases/warmup", "phases/heavy", "phases/profiling"} {
		f[dir+"/profile_export_aiperf.json"] = summary
	}
	runs := load(t, 2, f.write(t))
	figures{"scenario.rate": 5, "scenario.concurrency": absent}.check(t, runs[0])
	figures{"scenario.rate": absent, "scenario.concurrency": 2}.check(t, runs[1])
}

// This file is made up, in the layout of InferenceX's script.
func TestAgenticResult(t *testing.T) {
	dir := folder{"agg.json": `{"hw": "gb200", "conc": 16, "scenario_type": "agentic-coding", "tp": 12, "num_prefill_gpu": 8, "num_decode_gpu": 16,
"num_requests_total": 120, "num_requests_successful": 100, "request_accounting": {"records_warmup_dropped": 17, "records_error_dropped": 3},
"request_metrics": {"latency": {"ttft": {"p95": 11}, "itl": {"mean": 0.02}, "tpot": {"mean": 0.02}},
"tokens": {"input": {"mean": 4400}, "output_actual": {"mean": 400}},
"throughput": {"output": {"tokens_per_second": 400}, "total": {"tokens_per_second": 4800}, "duration_seconds": 100}}}`}.write(t)
	figures{
		"scenario.gpus": 24, "requests.failed": 3, "requests_per_second": 1, "per_gpu.total": 200, "per_gpu.output": 25,
		"ttft_seconds.p95": 11, "tpot_seconds.mean": 0.02, "itl_seconds": absent,
	}.check(t, load(t, 1, dir)[0])
}
