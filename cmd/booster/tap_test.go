package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/promslog"

	"gpubooster/analyzer"
	"gpubooster/exporter/tap"
	"gpubooster/internal/catalog"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// A steadyEngine gives every request the same TTFT, and keeps vLLM's metrics of that.
type steadyEngine struct {
	*prometheus.Registry
	wait             time.Duration
	ttft             prometheus.Histogram
	tokens, requests prometheus.Counter
}

func newSteadyEngine(wait time.Duration) *steadyEngine {
	labels := prometheus.Labels{"model_name": "m"}
	e := &steadyEngine{
		Registry: prometheus.NewRegistry(), wait: wait,
		ttft:     prometheus.NewHistogram(prometheus.HistogramOpts{Name: "vllm:time_to_first_token_seconds", ConstLabels: labels, Buckets: []float64{0.08, 0.1, 0.25, 0.5}}),
		tokens:   prometheus.NewCounter(prometheus.CounterOpts{Name: "vllm:generation_tokens_total", ConstLabels: labels}),
		requests: prometheus.NewCounter(prometheus.CounterOpts{Name: "vllm:request_success_total", ConstLabels: labels}),
	}
	e.MustRegister(e.ttft, e.tokens, e.requests)
	return e
}

func (e *steadyEngine) RoundTrip(r *http.Request) (*http.Response, error) {
	body, w := io.Pipe()
	go func() {
		time.Sleep(e.wait)
		e.ttft.Observe(e.wait.Seconds())
		e.tokens.Inc()
		e.requests.Inc()
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}]}`+"\n\n")
		_ = w.Close()
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body, Request: r, ContentLength: -1}, nil
}

// tappedHistory returns a server with ten minutes of traffic, of which every nth
// request goes through a tap.
func tappedHistory(t *testing.T, wait time.Duration, nth int) string {
	var scrapes []map[string][]*dto.MetricFamily
	synctest.Test(t, func(t *testing.T) {
		engine := newSteadyEngine(wait)
		front := tap.New(tap.Options{Engine: &url.URL{Scheme: "http", Host: "engine"}, Objectives: slo.Defaults(), Transport: engine, Logger: promslog.NewNopLogger()})
		labelled := prometheus.NewRegistry()
		labelled.MustRegister(prometheus.WrapCollectorWith(prometheus.Labels{"model_name": "m", "engine": "localhost:8000"}, front))
		for range 41 {
			own, err := engine.Gather()
			seen, tapErr := labelled.Gather()
			if scrapes = append(scrapes, map[string][]*dto.MetricFamily{"engine": own, "tap": seen}); err != nil || tapErr != nil {
				t.Fatal(err, tapErr)
			}
			for i := range 10 {
				request := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", nil)
				if i%nth == 0 {
					front.ServeHTTP(httptest.NewRecorder(), request)
				} else if resp, err := engine.RoundTrip(request); err == nil {
					_, _ = io.Copy(io.Discard, resp.Body)
					_ = resp.Body.Close()
				}
			}
		}
	})
	return embeddedtest.Serve(t, func(h *embedded.History) (err error) {
		for i, pages := range scrapes {
			for job, page := range pages {
				gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return page, nil })
				err = errors.Join(err, h.Scrape(morning.Add(time.Duration(i)*15*time.Second), job, job+":1", true, gather))
			}
		}
		return err
	})
}

func ttftOf(r *analyzer.Result) analyzer.Outcome {
	return r.Objectives[slices.IndexFunc(r.Objectives, func(o analyzer.Outcome) bool { return o.Figure.Signal == catalog.TTFT })]
}

func TestTheTapDecidesWhatTheEnginesBucketsCannot(t *testing.T) {
	t.Parallel()
	for wait, want := range map[time.Duration]slo.Verdict{110 * time.Millisecond: slo.Met, 230 * time.Millisecond: slo.Missed} {
		url := tappedHistory(t, wait, 1)
		r := analyzeFrom(t, url, "", morning, 10*time.Minute)
		if o := ttftOf(r); o.Verdict != want || math.Abs(o.Value.Value/wait.Seconds()-1) > 0.03 || r.Tap.Share != 1 || r.Figures["abandoned_ratio"] != figure.Exactly(0) {
			t.Errorf("at %v the tap gives %s, %+v, %+v", wait, o.Verdict, o.Value, r.Tap)
		}
		if r.Figures["output_tokens"].Value != 400 || len(r.Models[0].Replicas) != 1 {
			t.Errorf("the tap was counted as an engine: %v", r.Figures["output_tokens"])
		}
		if o := ttftOf(analyzeFrom(t, url, `job="engine"`, morning, 10*time.Minute)); o.Verdict != slo.Undetermined {
			t.Errorf("at %v the engine's buckets give %s", wait, o.Verdict)
		}
	}
}

func TestATapOnAPartOfTheTrafficDoesNotSpeakForAll(t *testing.T) {
	t.Parallel()
	r := analyzeFrom(t, tappedHistory(t, 110*time.Millisecond, 2), "", morning, 10*time.Minute)
	if o := ttftOf(r); o.Verdict != slo.Undetermined || r.Tap.Share != 0.5 || len(r.Tap.UsedFor) > 0 || r.Missing["abandoned_ratio"] == "" {
		t.Errorf("%s, %+v", o.Verdict, r.Tap)
	}
}
