package inventory_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/figure"
	"gpubooster/internal/inventory"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
)

var written = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// fitTo serves one sample of each series and returns a writer that fits them.
func fitTo(t *testing.T, selector string, samples map[string]float64) (w query.Writer, url string) {
	t.Helper()
	url = embeddedtest.Serve(t, func(h *embedded.History) error {
		var errs []error
		for series, v := range samples {
			labels, err := parser.NewParser(parser.Options{}).ParseMetric(series)
			errs = append(errs, err, h.Sample(labels, written, v))
		}
		return errors.Join(errs...)
	})
	w.Scheme = deployment.DefaultScheme()
	client, err := promapi.NewClient(url, "", config.DefaultHTTPClientConfig)
	if err == nil {
		w.Engines, err = promapi.ParseSelector(selector)
	}
	if now := model.Time(written.UnixMilli()); err == nil {
		w.Inventory, err = inventory.Read(t.Context(), client, w.Scope, timespan.Span{From: now, To: now}.Widen(time.Minute))
	}
	if err != nil {
		t.Fatal(err)
	}
	return w, url
}

// checkBy compares the values of expr, summed by a label.
func checkBy(t *testing.T, url string, label model.LabelName, expr string, want map[model.LabelValue]float64) {
	t.Helper()
	got := map[model.LabelValue]float64{}
	for _, s := range embeddedtest.Query(t, url, expr, written) {
		got[s.Metric[label]] += float64(s.Value)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s\n%s", expr, diff)
	}
}

func TestWriterCountsEachReplicaOnce(t *testing.T) {
	w, url := fitTo(t, "", map[string]float64{
		`vllm:generation_tokens_total{instance="a",model_name="m"}`:               1,
		`vllm_generation_tokens_total{instance="a",model_name="m"}`:               1,
		`booster_output_tokens_total{instance="x",model_name="m"}`:                1,
		`sglang:generation_tokens_total{instance="b",model_name="m",tp_rank="0"}`: 10,
		`sglang:generation_tokens_total{instance="b",model_name="m",tp_rank="1"}`: 10,
		`llamacpp:tokens_predicted_total{instance="c",model="n"}`:                 100,
		`generation_tokens_total{instance="other-software"}`:                      1000,
	})
	checkBy(t, url, "model_name", w.Series(catalog.OutputTokens, promql.Current), map[model.LabelValue]float64{"m": 11, "n": 100})
	if fmt.Sprint(w.Deployments) != "[m n]" || w.Series(catalog.Preemptions, promql.Current) != "" {
		t.Errorf("models %q, preemptions %q", w.Deployments, w.Series(catalog.Preemptions, promql.Current))
	}
}

func TestWriterCountsEachGPUOnceInBaseUnits(t *testing.T) {
	w, url := fitTo(t, "", map[string]float64{
		`vllm:generation_tokens_total{model_name="m"}`:                1,
		`booster_gpu_utilization_ratio{instance="x",uuid="GPU-a"}`:    0.5,
		`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="GPU-a"}`:             51,
		`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="GPU-b",pod="1"}`:     25,
		`DCGM_FI_DEV_GPU_UTIL{instance="d",UUID="GPU-b",pod="2"}`:     25,
		`nvidia_smi_utilization_gpu_ratio{instance="s",uuid="b"}`:     0.26,
		`DCGM_FI_DEV_GPU_UTIL_RATIO{instance="percent",UUID="GPU-c"}`: 75,
	})
	checkBy(t, url, "uuid", w.PerGPU(catalog.GPUUtilization, promql.Current), map[model.LabelValue]float64{"GPU-a": 0.5, "GPU-b": 0.25, "GPU-c": 0.75})
}

func TestWriterTakesEachReplicasBestHitRule(t *testing.T) {
	w, url := fitTo(t, "", map[string]float64{
		`vllm:prompt_tokens_total{instance="new",model_name="m"}`:              100,
		`vllm:prompt_tokens_cached_total{instance="new",model_name="m"}`:       60,
		`vllm:prefix_cache_queries_total{instance="new",model_name="m"}`:       900,
		`vllm:prefix_cache_hits_total{instance="new",model_name="m"}`:          50,
		`vllm:prompt_tokens_total{instance="old",model_name="m"}`:              10,
		`vllm:prefix_cache_queries_total{instance="old",model_name="m"}`:       12,
		`vllm:prefix_cache_hits_total{instance="old",model_name="m"}`:          3,
		`vllm:external_prefix_cache_hits_total{instance="old",model_name="m"}`: 2,
	})
	hits, lookups := figure.HitSeries(w, figure.CacheHitRatio, promql.Current)
	checkBy(t, url, "instance", hits, map[model.LabelValue]float64{"new": 60, "old": 5})
	checkBy(t, url, "instance", lookups, map[model.LabelValue]float64{"new": 100, "old": 12})
}

func TestWriterGivesHTTPErrorsToTheirModel(t *testing.T) {
	w, url := fitTo(t, `model_name="m"`, map[string]float64{
		`vllm:generation_tokens_total{instance="a",model_name="m"}`:                              1,
		`vllm:generation_tokens_total{instance="b",model_name="n"}`:                              1,
		`vllm:request_success_total{instance="a",model_name="m",finished_reason="error"}`:        2,
		`http_requests_total{instance="a",handler="/v1/completions",method="POST",status="2xx"}`: 97,
		`http_requests_total{instance="a",handler="/v1/completions",method="POST",status="5xx"}`: 3,
		`http_requests_total{instance="a",handler="/v1/models",method="GET",status="2xx"}`:       500,
		`http_requests_total{instance="b",handler="/v1/completions",method="POST",status="5xx"}`: 40,
		`http_requests_total{instance="shop",handler="/v1/cart",method="POST",status="5xx"}`:     70,
	})
	failed, all := w.Series(catalog.HTTPErrors, promql.Current), w.Series(catalog.HTTPRequests, promql.Current)
	checkBy(t, url, "model_name", failed, map[model.LabelValue]float64{"m": 3})
	checkBy(t, url, "model_name", all, map[model.LabelValue]float64{"m": 100})
}

func TestEdgesAreNumbersThatAllReplicasShare(t *testing.T) {
	samples := map[string]float64{}
	for replica, edges := range map[string]string{
		`instance="a",model_name="m"`: "0.5 1 10 +Inf", `instance="b",model_name="m"`: "0.25 1.0 10.0 +Inf", `instance="c",model_name="n"`: "0.1 10 +Inf",
	} {
		for le := range strings.FieldsSeq(edges) {
			samples[`vllm:time_to_first_token_seconds_bucket{`+replica+`,le="`+le+`"}`] = 1
		}
	}
	w, url := fitTo(t, "", samples)
	below, above := w.EdgesAround(catalog.TTFT, 0.3)
	got := [][]float64{w.SharedEdges(catalog.TTFT, w.Deployments[0].Key()), w.SharedEdges(catalog.TTFT, w.Deployments[1].Key()), below, above}
	if diff := cmp.Diff([][]float64{{1, 10}, {0.1, 10}, {0.25, 0.1}, {0.5, 1, 10}}, got); diff != "" {
		t.Error(diff)
	}
	checkBy(t, url, "le", w.Buckets(catalog.TTFT, promql.Current, 1, math.Inf(1)), map[model.LabelValue]float64{"1": 1, "1.0": 1, "+Inf": 3})
}
