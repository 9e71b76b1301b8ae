package analyzer

import (
	"testing"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/timespan"
)

func analyzeFleet(t *testing.T, url string, span timespan.Span) *Result {
	t.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL = url
	a, err := New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	r, err := a.Analyze(t.Context(), span)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestAReplicaThatOnlyOurExporterSeesHasItsEnginesName(t *testing.T) {
	url := serveLines(t, line{`booster_output_tokens_total{instance="localhost",engine="gpu-1:8000",model_name="m"}`, -10, 20, rising(600, -10)})
	if name := analyzeMinutes(t, url, 20).Models[0].Replicas[0].Name; name != "gpu-1:8000" {
		t.Errorf("the replica is called %q", name)
	}
}

func TestAnOutageHasOnlyTheRequestsOfItsOwnTime(t *testing.T) {
	const rate = 10
	f := fleettest.New(3 * time.Hour)
	pod := fleettest.Pod{Name: "m-0", Model: "m", Work: fleettest.Between(3630*time.Second, 3870*time.Second, fleettest.Work{IsDown: true}, fleettest.Healthy(rate))}
	f.Add(pod)
	f.AddTap(pod, "tap:9413", fleettest.Healthy(rate))
	in := analyzeFleet(t, f.Serve(t), f.Span()).Incidents[0]
	if most := rate * in.End.Sub(in.Start).Seconds(); in.Requests == nil || *in.Requests > most {
		t.Errorf("%+v has %v requests, but only %v came meanwhile", in, in.Requests, most)
	}
}

func TestAPeakIsNeverUnderItsMean(t *testing.T) {
	f := fleettest.New(10 * time.Minute)
	f.Add(fleettest.Pod{Name: "m-0", Model: "m", Work: fleettest.Between(5*time.Minute, 330*time.Second, fleettest.Healthy(1), fleettest.Work{})})
	url := f.Serve(t)
	for _, length := range []time.Duration{time.Minute, 3 * time.Minute} {
		for end := 301 * time.Second; end < 6*time.Minute; end += 13 * time.Second {
			to := f.Span().From.Add(end)
			figures := analyzeFleet(t, url, timespan.Span{From: to.Add(-length), To: to}).Figures
			mean, peak, low := figures[figure.Rate(catalog.OutputTokens).Name], figures[figure.PeakThroughput.Name], figures[figure.LowThroughput.Name]
			if mean.Value == 0 || peak.Value < mean.Value || low.Value > mean.Value {
				t.Errorf("%v up to %v: a mean of %v, a peak of %v and a low of %v", length, end, mean.Value, peak.Value, low.Value)
			}
		}
	}
}
