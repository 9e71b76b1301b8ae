package resultfile_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"gpubooster/loadtest/resultfile"
)

// realFiles returns a path among the files that the tools themselves wrote.
func realFiles(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join("..", "..", "..", "shared", "data", "results", path)
	if _, err := os.Stat(path); err != nil {
		t.Skip(err)
	}
	return path
}

func TestRealFiles(t *testing.T) {
	load(t, 2+4+8+4+96+150+2+5, realFiles(t, "."))
	for path, want := range map[string]figures{
		"evalscope/p32_n100_dp_short": {
			"requests.ok": 100, "output_tokens": 6218, "output_tokens_per_second": 1565.3656, "total_tokens_per_second": 1917.812,
			"ttft_seconds.mean": 0.2845, "ttft_seconds.p95": 0.5317, "itl_seconds.p99": 0.3092, "tpot_seconds.p50": 0.0152, "e2e_seconds.p90": 1.4469,
		},
		"vllm/random-online-16-rep-1.json": {
			"requests.failed": 0, "output_tokens": 51200, "ttft_seconds.p50": 83.7707, "ttft_seconds.p95": absent, "itl_seconds.p50": 0.606296, "e2e_seconds": absent,
		},
		"inferencemax/disagg-gpt-oss-120b/concurrency_4_req_rate_inf_gpus_16_ctx_8_gen_8.json": {"per_gpu.total": 57.402, "per_gpu.output": 57.402},
		"guidellm/benchmarks_stripped.json":                                                    {"ttft_seconds.p50": 0.016381, "tpot_seconds.mean": 0.004942, "output_tokens": 5888, "warnings.#": 1},
		"guidellm/constant-rate-10":                                                            {"requests.ok": 586, "requests.cut": 23, "output_tokens_per_second": 1251.537, "e2e_seconds.mean": 2.3301, "itl_seconds": absent},
		"aiperf/records-layout": {
			"requests.ok": 89, "requests.failed": 11, "ttft_seconds.mean": 2.343219, "tpot_seconds.mean": 0.027763, "itl_seconds.mean": 0.027755, "output_tokens": 21624,
		},
		"aiperf/qwen_concurrency1": {"requests.ok": 64, "e2e_seconds.p95": 3.789344, "total_tokens_per_second": 19199 / 255.56},
		"aiperf/v0.8.0-conc4":      {"requests.ok": 547, "ttft_seconds.mean": 12.695259, "total_tokens_per_second": 12348.958},
	} {
		want.check(t, load(t, 1, realFiles(t, path))[0])
	}
}

// An export equals InferenceMAX's own, to the last bit, whether it is made from
// the raw file or from theirs. Only the image is in no raw file.
func TestExportReproducesInferenceMAX(t *testing.T) {
	theirs, _ := filepath.Glob(filepath.Join(realFiles(t, "inferencemax/pairs"), "agg_*"))
	for _, agg := range theirs {
		want, _ := os.ReadFile(agg)
		raw := filepath.Join(filepath.Dir(agg), filepath.Base(agg)[len("agg_"):])
		for _, source := range []string{raw, agg} {
			runs, err := resultfile.Flags{GPU: "MI355X"}.Load([]string{source})
			if err != nil {
				t.Fatal(err)
			}
			paths, err := resultfile.SaveInferenceMAX(t.TempDir(), runs)
			if err != nil || filepath.Base(paths[0]) != "agg_"+filepath.Base(source) {
				t.Fatal(paths, err)
			}
			text, _ := os.ReadFile(paths[0])
			got := gjson.ParseBytes(text).Map()
			for key, value := range gjson.ParseBytes(want).Map() {
				if got[key].Value() != value.Value() && (key != "image" || source == agg) {
					t.Errorf("%s: %s is %s, want %s", source, key, got[key].Raw, value.Raw)
				}
			}
		}
	}
}

func TestCollectedRowsSurviveAnExport(t *testing.T) {
	path := realFiles(t, "inferencemax/collected/results_dsr1_8k1k__agg_dsr1_8k1k.json")
	var out bytes.Buffer
	if err := resultfile.WriteInferenceMAX(&out, load(t, 96, path)); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	got := gjson.ParseBytes(out.Bytes()).Array()
	for i, row := range gjson.ParseBytes(text).Array() {
		for _, key := range []string{"hw", "tp", "conc", "model", "tput_per_gpu", "output_tput_per_gpu", "median_tpot", "p99_itl", "mean_e2el"} {
			if got[i].Get(key).Value() != row.Get(key).Value() {
				t.Errorf("row %d: %s is %s, want %s", i, key, got[i].Get(key), row.Get(key))
			}
		}
	}
}
