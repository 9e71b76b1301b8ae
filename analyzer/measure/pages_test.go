package measure_test

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/figure"
)

// pageAfter is that of an engine which makes 100 tokens a second, and starts two requests a second after 0.3 s each.
func pageAfter(t *testing.T, seconds, waiting int) enginepage.Page {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `vllm:generation_tokens_total{model_name="base"} %[1]d
vllm:num_requests_waiting{model_name="base"} %[2]d
vllm:time_to_first_token_seconds_bucket{model_name="base",le="0.25"} 0
vllm:time_to_first_token_seconds_bucket{model_name="base",le="0.5"} %[3]d
vllm:time_to_first_token_seconds_bucket{model_name="base",le="+Inf"} %[3]d
vllm:time_to_first_token_seconds_count{model_name="base"} %[3]d
vllm:time_to_first_token_seconds_sum{model_name="base"} %[4]g
vllm:cache_config_info{enable_prefix_caching="False",kv_offloading_size="None"} 1
`, 5000+100*seconds, waiting, 2*seconds, 0.6*float64(seconds))
	}))
	defer server.Close()
	endpoint, err := enginepage.ParseEndpoint(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	page, err := endpoint.FetchWithHistograms(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func TestARecordingKeepsRatesAndMeansWhenReadingsAreUneven(t *testing.T) {
	start := time.Unix(1_800_000_000, 0)
	first := pageAfter(t, 0, 0)
	rec := enginepage.NewRecording("adapter", []enginepage.Endpoint{{Name: "a:8000"}, {Name: "b:8000"}}, start, []enginepage.Page{first, first})
	for second := 1; second <= 60; second++ {
		waiting := 0
		if second > 30 && second < 40 {
			continue // These readings failed.
		} else if second == 40 {
			waiting = 12
		}
		rec.Add(start.Add(time.Duration(second)*time.Second), []enginepage.Page{pageAfter(t, second, waiting), pageAfter(t, second, 0)})
	}

	m := measure.FromRecording(rec)
	whole := m.Whole(m.Deployments[0])
	if m.Grid.Len() < 10 {
		t.Errorf("%d steps", m.Grid.Len())
	}
	for _, step := range append(whole.EachStep(), whole) {
		for f, want := range map[figure.Figure]float64{figure.Rate(catalog.OutputTokens): 200, figure.Mean(catalog.TTFT): 0.3} {
			if got, absence := step.Figure(f); absence != "" || math.Abs(got.Value-want) > 1e-6 {
				t.Errorf("%v in %v is %v (%s), want %g", f, step.Span, got, absence, want)
			}
		}
	}
	a := whole.Group.Replicas[0]
	if got := a.Total.Gauges[catalog.WaitingRequests].Mean(); a.Name != "a:8000" || got != 2 {
		t.Errorf("%s had a mean queue of %g; a:8000 had 12 for a sixth of the time", a.Name, got)
	}
	if got := a.Settings(); len(got) != 1 || got[catalog.PrefixCachingLabel] != "False" {
		t.Errorf("the settings are %v", got)
	}
}
