package resultfile_test

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/tidwall/gjson"

	"gpubooster/loadtest/result"
	"gpubooster/loadtest/resultfile"
)

// These files are made up, in the layouts that each tool's releases write.
const (
	vllm = `{"model_id": "m", "num_prompts": 10, "request_rate": "inf", "max_concurrency": 4, "duration": 2, "completed": 9,
"total_input_tokens": 160000, "total_output_tokens": 20000, "request_goodput:": 1.5,
"output_throughput": 10000, "total_token_throughput": 90000,
"mean_ttft_ms": 0.5, "median_ttft_ms": 0.4, "p99_ttft_ms": 300, "median_tpot_ms": 20, "median_itl_ms": 60}`
	vllmDetailed = `{"completed": 3, "failed": 1, "output_throughput": 1, "mean_ttft_ms": 2000, "ttfts": [1, 0, 3, 2],
"itls": [[0.1, 0.3], [], [0.2], [0.4]], "output_lens": [5, 0, 2, 2], "errors": ["", "refused", "", ""], "generated_texts": ["NaN \" NaN"]}`
	evalScope110 = `{"Test Duration (s)": 10, "Concurrency": 8, "Total Requests": 21, "Success Requests": 20, "Failed Requests": 1,
"Output Throughput (tok/s)": 200, "Total Throughput (tok/s)": 300, "Avg Latency (s)": 1500, "Avg TTFT (ms)": 0.9, "Avg TPOT (ms)": 12,
"Avg ITL (ms)": NaN, "Avg Input Tokens": 50, "Avg Output Tokens": 100}`
	evalScope110Rows = `[{"Percentiles": "min", "TTFT (ms)": 0.1}, {"Percentiles": "95%", "TTFT (ms)": 2, "ITL (ms)": NaN, "TPOT (ms)": 15, "Latency (s)": 1800},
{"Percentiles": "max", "TTFT (ms)": 9}]`
	evalScope08 = `{"Time taken for tests (senconds)": 10, "Number of concurrency": 2, "Succeed requests": 5, "Failed requests": 0,
"Average QPS": 0.5, "Throughput(average tokens/s)": 40, "Average latency (s)": -1, "Average time per output token (s)": 0.025, "Average package latency (s)": 0.04}`
	guideLLM08 = `{"metadata": {}, "config": {"spec": {"backend": {"model": "m"}}}, "benchmarks": [{"config": {"strategy": {"type_": "concurrent", "streams": 16}}, "duration": 10,
"metrics": {"request_totals": {"successful": 7, "errored": 2, "incomplete": 1}, "output_tokens_per_second": {"successful": {"mean": 70, "median": 1}},
"request_latency": {"successful": {"mean": 3}}, "time_per_output_token_ms": {"successful": {"mean": 99}},
"inter_token_latency_ms": {"successful": {"mean": 10, "median": 9, "percentiles": {"p001": 1, "p05": 2, "p999": 30}}}}}]}`
	aiperf = `{"request_count": {"unit": "requests", "avg": 4.0}, "error_request_count": null, "error_summary": [],
"time_to_first_token": {"unit": "sec", "avg": 2, "p95": 3}, "inter_token_latency": {"unit": "ms", "avg": 10}, "inter_chunk_latency": {"unit": "us", "avg": 30000}}`
	aiperfLines = `{"metadata": {"request_start_ns": 1000000000, "request_end_ns": 2000000000, "benchmark_phase": "warmup"}, "metrics": {}}
{"metadata": {"request_start_ns": 5000000000, "request_end_ns": 7000000000}, "metrics": {"output_sequence_length": {"value": 8}, "time_to_first_token": {"value": 250, "unit": "ms"}}}
{"metadata": {"request_start_ns": 5000000000, "request_end_ns": 6000000000}, "error": {"type": "Timeout", "message": "slow"}}
`
	records = `{"request_id": 1, "input_length": 10, "actual_output_tokens": 4, "ttft_s": 0.5, "error": null, "t_dispatch_unix": 0, "t_finish_unix": 1}
{"request_id": 2, "input_length": 10, "actual_output_tokens": 6, "ttft_s": 1.5, "error": null, "t_dispatch_unix": 1, "t_finish_unix": 2}
`
)

type (
	folder map[string]string
	// figures maps paths in a run's JSON to their values.
	figures map[string]float64
)

var absent = math.NaN()

func (f folder) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range f {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return dir
}

func load(t *testing.T, count int, paths ...string) []*result.Run {
	t.Helper()
	runs, err := resultfile.Load(paths...)
	if err != nil || len(runs) != count {
		t.Fatalf("%d runs, want %d: %v", len(runs), count, err)
	}
	return runs
}

func (want figures) check(t *testing.T, r *result.Run) {
	t.Helper()
	text, err := json.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	got := figures{}
	for path := range want {
		if got[path] = absent; gjson.GetBytes(text, path).Exists() {
			got[path] = gjson.GetBytes(text, path).Float()
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateNaNs(), cmpopts.EquateApprox(1e-4, 0)); diff != "" {
		t.Errorf("%s: %s", r.Path, diff)
	}
}

var layouts = map[string]struct {
	folder
	figures
}{
	"16 prefill and 8 decode GPUs": {folder{"a_gpus_2_ctx_1_gpus_24_ctx_16_gen_8.json": vllm}, figures{
		"per_gpu.total": 3750, "per_gpu.output": 1250, "per_gpu.input": 5000, "requests.failed": 1, "goodput_requests_per_second": 1.5,
		"ttft_seconds.mean": 0.0005, "ttft_seconds.p95": absent, "tpot_seconds.p50": 0.02, "itl_seconds.p50": 0.06, "e2e_seconds": absent, "scenario.rate": absent,
	}},
	"no decode GPUs":    {folder{"a_gpus_10_ctx_10_gen_0.json": vllm}, figures{"per_gpu.output": 1000, "per_gpu.input": 8000}},
	"an early name":     {folder{"a_gpus10.json": vllm}, figures{"per_gpu.total": 9000, "per_gpu.output": 1000}},
	"a single node":     {folder{"dsr1_fp8_sglang_tp4_ep1_dpa_false_conc4_h200-x_0.json": vllm}, figures{"per_gpu.total": 22500}},
	"a pipeline":        {folder{"m_8k1k_fp8_vllm_tp2-pp2-dcp2-pcp2-ep1-dpafalse_conc4_x.json": vllm}, figures{"scenario.gpus": 8, "scenario.input_tokens": 8192}},
	"no count of GPUs":  {folder{"a.json": vllm}, figures{"per_gpu": absent}},
	"nothing completed": {folder{"a.json": `{"completed": 0, "num_prompts": 5, "output_throughput": 0, "mean_ttft_ms": 0}`}, figures{"ttft_seconds": absent, "requests.failed": 5}},
	"vLLM's lists":      {folder{"a.json": vllmDetailed}, figures{"ttft_seconds.p95": 2.9, "itl_seconds.p50": 0.25, "tpot_seconds.p50": 0.2, "e2e_seconds.p50": 2.4}},
	"a row with roles": {folder{"a.json": `{"tput_per_gpu": 3750, "output_tput_per_gpu": 1250, "input_tput_per_gpu": 5000, "num_prefill_gpu": 16, "num_decode_gpu": 8}`},
		figures{"total_tokens_per_second": 90000, "output_tokens_per_second": 10000, "requests": absent}},
	"a row that hides its roles": {folder{"a.json": `{"tput_per_gpu": 3750, "output_tput_per_gpu": 1250, "input_tput_per_gpu": 5000, "tp": 24}`},
		figures{"total_tokens_per_second": 90000, "output_tokens_per_second": absent, "per_gpu.output": 1250}},
	"EvalScope 1.10": {folder{"benchmark_summary.json": evalScope110, "benchmark_percentile.json": evalScope110Rows, "benchmark_args.json": `{"model": "m", "rate": -1}`}, figures{
		"ttft_seconds.mean": 0.0009, "ttft_seconds.p95": 0.002, "e2e_seconds.mean": 1500, "tpot_seconds.p95": 0.015, "itl_seconds": absent, "output_tokens": 2000, "scenario.rate": absent,
	}},
	"EvalScope 1.7": {folder{"benchmark_summary.json": strings.NewReplacer("Avg TTFT", "TTFT", "Avg TPOT", "TPOT").Replace(evalScope110)},
		figures{"ttft_seconds.mean": 0.0009, "tpot_seconds.mean": 0.012, "ttft_seconds.p95": absent}},
	"EvalScope 0.8": {folder{"benchmark_summary.json": evalScope08, "benchmark_percentile.json": `[{"Percentile": "50%", "TPOT (s)": 0.03}]`}, figures{
		"itl_seconds.p50": 0.03, "itl_seconds.mean": 0.04, "tpot_seconds": absent, "e2e_seconds": absent, "output_tokens_per_second": 40, "total_tokens_per_second": absent,
	}},
	"GuideLLM 0.8": {folder{"benchmarks.json": guideLLM08}, figures{
		"scenario.concurrency": 16, "requests.failed": 2, "output_tokens_per_second": 70, "e2e_seconds.mean": 3,
		"tpot_seconds.mean": 0.01, "tpot_seconds.p50": 0.009, `tpot_seconds.p0\.1`: 0.001, `tpot_seconds.p99\.9`: 0.03, "itl_seconds": absent,
	}},
	"AIPerf's units": {folder{"profile_export_aiperf.json": aiperf, "profile_export.jsonl": aiperfLines},
		figures{"requests.ok": 4, "requests.failed": 0, "ttft_seconds.p95": 3, "tpot_seconds.mean": 0.01, "itl_seconds.mean": 0.03}},
	"AIPerf's records": {folder{"profile_export.jsonl": aiperfLines},
		figures{"requests.ok": 1, "requests.failed": 1, "output_tokens_per_second": 4, "total_tokens_per_second": absent, "ttft_seconds.mean": 0.25}},
	"bare records": {folder{"metrics.jsonl": records, "summary.json": `{"by": "another"}`},
		figures{"output_tokens_per_second": 5, "total_tokens_per_second": 15, "ttft_seconds.mean": 1, "goodput_requests_per_second": absent}},
	"a torn last line": {folder{"metrics.jsonl": records + `{"request_id": 3, "input_le`}, figures{"requests.ok": 2, "warnings.#": 1}},
}

func TestLayoutsReadTheSameHoweverTheyAreSaved(t *testing.T) {
	for name, c := range layouts {
		for how, save := range map[string]func(string) string{
			"clean":   strings.Clone,
			"Notepad": func(s string) string { return "\ufeff\r\n" + strings.ReplaceAll(s, "\n", "\r\n\r\n") + "\r\n" },
			"PowerShell": func(s string) string {
				var text []byte
				for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
					text = append(text, byte(unit), byte(unit>>8))
				}
				return string(text)
			},
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				saved := folder{}
				for file, text := range c.folder {
					saved[filepath.Join("deep", "down", file)] = save(text)
				}
				c.check(t, load(t, 1, saved.write(t))[0])
			})
		}
	}
}

func TestErrorsNameTheFileTheLineAndWhatWasExpected(t *testing.T) {
	for want, f := range map[string]folder{
		"a.json: line 3: the file is cut short; expected":                      {"a.json": vllm[:230]},
		"a.json: line 1: the file is empty; expected":                          {"a.json": " \n"},
		"a.json: line 6: invalid character '}'":                                {"a.json": vllm + "\n{\n\"a\": }\n\n"},
		`a.json: line 4: "p99_ttft_ms" is "3,5"; expected a number`:            {"a.json": strings.Replace(vllm, "300", `"3,5"`, 1)},
		`a.json: line 5: "tput_per_gpu" is -5; expected a number`:              {"a.json": "\n\n[{\"tput_per_gpu\": 1},\n{\n\"tput_per_gpu\": -5}]"},
		`a.json: line 2: the unit is "min"; expected sec`:                      {"a.json": strings.Replace(aiperf, `"sec"`, `"min"`, 1)},
		`a.json: line 1: expected the key "output_throughput"`:                 {"a.json": `{"completed": 1, "num_prompts": 1}`},
		"benchmark_percentile.json: line 1: the file is cut short":             {"benchmark_summary.json": evalScope110, "benchmark_percentile.json": "[{"},
		`benchmark_percentile.json: line 2: "TTFT (s)" is true`:                {"benchmark_summary.json": evalScope110, "benchmark_percentile.json": "[{\"Percentiles\": \"5%\",\n\"TTFT (s)\": true}]"},
		"metrics.jsonl: line 3: expected one request's record a line":          {"metrics.jsonl": records + "{\"request_id\n" + records},
		"metrics.jsonl: line 1: expected a request's record, with t_dispatch":  {"metrics.jsonl": `{"timestamp": 1}`},
		"metrics.jsonl: line 1: expected a line for each request":              {"metrics.jsonl": ""},
		"summary.json: line 1: it has schema 2":                                {"summary.json": `{"schema": 2, "finished": true}`},
		"holds no result of booster-loadtest, EvalScope, vllm bench serve, In": {"config.json": `{"hidden_size": 1}`, ".git/a.json": vllm},
	} {
		if _, err := resultfile.Load(f.write(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	dir := folder{"a.json": vllm, "config.json": `{"hidden_size": 1}`}.write(t)
	if _, err := resultfile.Load(dir, filepath.Join(dir, "config.json")); err == nil || !strings.Contains(err.Error(), "config.json: line 1: expected a result of") {
		t.Errorf("an unknown file that was named: %v", err)
	}
}

func TestEachRunIsReadOnceAndInOrder(t *testing.T) {
	dir := folder{"c16.json": vllm, "c8.json": vllm + "\n" + vllm, "e/benchmark_summary.json": evalScope110, "e/benchmark_percentile.json": evalScope110Rows}.write(t)
	var names []string
	for _, r := range load(t, 4, dir, filepath.Join(dir, "c8.json"), filepath.Join(dir, "e", "benchmark_percentile.json")) {
		names = append(names, r.Name)
	}
	if diff := cmp.Diff([]string{"c8 #1", "c8 #2", "c16", "e"}, names); diff != "" {
		t.Error(diff)
	}
}

func TestShardsMergeFinishedOrKilled(t *testing.T) {
	dir := t.TempDir()
	for i := range 2 {
		run := &result.Run{Name: "c2", Scenario: result.Scenario{GPUs: 2}, Shard: &result.Shard{Index: i, Count: 2}}
		stored, err := result.Create(dir, "run", run)
		record := &result.Record{Dispatch: 1, Finish: 3, InputLength: 8, ActualOutputTokens: 4}
		if err != nil || stored.Write(record) != nil {
			t.Fatal(err)
		}
		var fold result.Fold
		if fold.Add(record, nil); i == 0 {
			if fold.Into(run); stored.Close() != nil {
				t.Fatal("cannot close")
			}
		}
	}
	figures{"requests.ok": 2, "per_gpu.output": 2, "per_gpu.input": 4, "interrupted": 1}.check(t, load(t, 1, dir)[0])
}

func TestFlags(t *testing.T) {
	paths := []string{folder{"a_gpus_2.json": vllm}.write(t)}
	runs, err := resultfile.Flags{PrefillGPUs: 80, DecodeGPUs: 10}.Load(paths)
	if err != nil {
		t.Fatal(err)
	}
	runs[0].Price(1.30)
	figures{"per_gpu.total": 1000, "per_gpu.input": 1000, "per_gpu.output": 1000, "cost_per_million_tokens.total": 0.36111, "warnings.#": 1}.check(t, runs[0])
	for _, f := range []resultfile.Flags{{GPUs: -1}, {DecodeGPUs: 1}, {GPUs: 1, PrefillGPUs: 2, DecodeGPUs: 1}} {
		if _, err := f.Load(paths); err == nil {
			t.Errorf("%+v was taken", f)
		}
	}
}

func TestAResultOverTheLimitIsRefusedUnread(t *testing.T) {
	path := filepath.Join(folder{"a.json": vllm + strings.Repeat(" ", 512)}.write(t), "a.json")
	if err := os.Truncate(path, 1<<30+1); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := resultfile.Load(path)
	if runtime.ReadMemStats(&after); err == nil || !strings.Contains(err.Error(), "1 GiB") || after.TotalAlloc-before.TotalAlloc > 1<<29 {
		t.Errorf("after %d bytes: %v", after.TotalAlloc-before.TotalAlloc, err)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	deep := strings.Repeat("[", 20<<20)
	for name, c := range map[string]struct{ text, want string }{
		"summary.json":         {deep, "expected the JSON result of"},
		"profile_export.jsonl": {`{"metadata":{"request_start_ns":1},"metrics":` + deep, "expected one whole JSON object a line"},
	} {
		_, err := resultfile.Load(filepath.Join(folder{name: c.text}.write(t), name))
		if err == nil || !strings.Contains(err.Error(), name+": line 1") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %.300v", name, err)
		}
	}
}
