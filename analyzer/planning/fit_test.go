package planning

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/forecast"
	"gpubooster/internal/inventory"
	"gpubooster/internal/sim"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// The simulator runs on the scheduler that a forecast uses, so tests on it prove only the plumbing:
// that the settings, the traffic and the figures reach the model as they were.

// ramp is half an hour in which the load rises from one rate to another.
func ramp(from, to float64) sim.Scenario {
	s := sim.HealthyDay(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	s.Duration = 30 * time.Minute
	s.Load = func(elapsed time.Duration) float64 { return from + (to-from)*elapsed.Minutes()/30 }
	return s
}

func play(tb testing.TB, s sim.Scenario) *measure.Measurement {
	tb.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL = embeddedtest.Serve(tb, func(h *embedded.History) error {
		_, err := sim.Play(tb.Context(), s, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	client, scope, err := inventory.Connect(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	span := timespan.Span{From: model.Time(s.Start.UnixMilli()), To: model.Time(s.Start.Add(s.Duration).UnixMilli())}
	m, err := measure.Measure(tb.Context(), client, measure.Request{Span: span, Scope: scope})
	if err != nil {
		tb.Fatal(err)
	}
	return m
}

func mustFit(tb testing.TB, m *measure.Measurement) *Deployment {
	tb.Helper()
	d, err := Fit(m, m.Deployments[0], config.Default())
	if err != nil {
		tb.Fatal(err)
	}
	return d
}

func wantNear(tb testing.TB, what string, got, want, tolerance float64) {
	tb.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		tb.Errorf("%s is %.4g, want %.4g within %g%%", what, got, want, 100*tolerance)
	}
}

func TestFitFindsTheCapAndTheArrivalsBehindAQueue(t *testing.T) {
	s := ramp(1, 4)
	for i := range s.Replicas {
		s.Replicas[i].Config.MaxNumSeqs = 12
	}
	surge := 30.0
	calm := s.Load
	s.Load = func(elapsed time.Duration) float64 {
		if elapsed >= 20*time.Minute && elapsed < 24*time.Minute {
			return surge
		}
		return calm(elapsed)
	}
	m := play(t, s)
	d := mustFit(t, m)
	if d.Server.MaxSequences != 12 || d.Server.Engines != 2 || !d.Server.KnowsKVSize() {
		t.Errorf("the server is %+v, want two engines with a known KV cache and a cap of 12", d.Server)
	}
	if d.Model.Check.Error > 0.1 {
		t.Error(d.Model.Check)
	}
	start := model.Time(s.Start.UnixMilli())
	during := m.Covering(m.Deployments[0], timespan.Span{From: start.Add(21 * time.Minute), To: start.Add(23 * time.Minute)})
	if served := finished(&during.Tally) / during.Span.Duration().Seconds(); served > 0.8*surge {
		t.Fatalf("%g requests a second were served, so no queue grew", served)
	}
	for _, phase := range d.TrafficOf(during).Phases {
		wantNear(t, "the rate in the surge", phase.Rate, surge, 0.15)
	}
}

func TestAnIdleHistoryIsRefused(t *testing.T) {
	s := ramp(0, 0)
	s.Duration = 5 * time.Minute
	m := play(t, s)
	_, err := Fit(m, m.Deployments[0], config.Default())
	if _, isRefusal := errors.AsType[*forecast.RefusalError](err); !isRefusal {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestSpreadOfALogNormalHistogram(t *testing.T) {
	const median, spread = 900, 0.7
	h := tally.Histogram{Edges: []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000}, Count: 1}
	for _, edge := range h.Edges {
		h.Cumulative = append(h.Cumulative, math.Erfc(-math.Log(edge/median)/spread/math.Sqrt2)/2)
	}
	wantNear(t, "the spread", spreadOf(h), spread, 0.03)
}

func TestAcceptanceOfEachGuess(t *testing.T) {
	wantNear(t, "the acceptance", acceptanceOf((0.8+0.64+0.512)/3, 3), 0.8, 0.005)
}
