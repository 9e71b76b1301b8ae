package analyzer_test

import (
	"math"
	"testing"
	"time"

	"gpubooster/analyzer"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/sim"
)

func playAndAnalyze(t *testing.T, s sim.Scenario) (*analyzer.Result, sim.Truth) {
	t.Helper()
	var truth sim.Truth
	url := embeddedtest.Serve(t, func(h *embedded.History) (err error) {
		truth, err = sim.Play(t.Context(), s, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	return analyze(t, url, s.Start, s.Start.Add(s.Duration)), truth
}

func wantIncident(t *testing.T, got analyzer.Incident, want sim.Window, slack time.Duration) {
	t.Helper()
	if start := simStart.Add(want.From); got.Start.Sub(start).Abs() > slack || got.End.Sub(start.Add(want.For)).Abs() > slack {
		t.Errorf("incident from %v to %v, want %+v", got.Start.Sub(simStart), got.End.Sub(simStart), want)
	}
}

// Over three days a step is longer than either incident.
func TestShortIncidentsInALongRange(t *testing.T) {
	t.Parallel()
	s := sim.HealthyDay(simStart)
	s.Duration, s.Load, s.Workload.Output.Median = 72*time.Hour, sim.ConstantLoad(1), 20
	burst, outage := sim.Window{From: 20*time.Hour + 7*time.Minute, For: 6 * time.Minute}, sim.Window{From: 50 * time.Hour, For: 9 * time.Minute}
	s.ErrorBursts = []sim.ErrorBurst{{Window: burst, Share: 0.2}}
	s.Outages = []sim.Outage{{Host: "sim-0", Window: outage}, {Host: "sim-1", Window: outage}, {Host: "sim-1", From: 60 * time.Hour, For: time.Hour}}
	r, truth := playAndAnalyze(t, s)
	if len(r.Incidents) != 2 {
		t.Fatalf("%+v; want two, since one replica down is none", r.Incidents)
	}
	wantIncident(t, r.Incidents[0], burst, 90*time.Second)
	wantIncident(t, r.Incidents[1], outage, 90*time.Second)
	broken := r.Incidents[0].Broken[0]
	if spent := float64(truth.Errors) / (0.001 * float64(truth.Errors+truth.Requests)); broken.Name != "error_ratio" ||
		broken.BadEvents != float64(truth.Errors) || math.Abs(*broken.BudgetSpent/spent-1) > 0.001 {
		t.Errorf("%+v spent %g; want %d errors that spent %g", broken, *broken.BudgetSpent, truth.Errors, spent)
	}
	if h := r.Models[0].Headroom; h == nil || h.Reached {
		t.Errorf("headroom is %+v, though load never was the cause", h)
	}
}

func TestHeadroomIsTheLoadAtWhichObjectivesBreak(t *testing.T) {
	t.Parallel()
	s := sim.HealthyDay(simStart)
	s.Duration, s.Replicas = 3*time.Hour, s.Replicas[:1]
	s.Workload = sim.Workload{Prompt: sim.Lengths{Median: 3000}, Output: sim.Lengths{Median: 20}}
	s.Load = func(at time.Duration) float64 { return 0.5 + 9*at.Hours()/3 }
	r, _ := playAndAnalyze(t, s)
	h := r.Models[0].Headroom
	if h == nil || !h.Reached || h.Limit == nil {
		t.Fatalf("%+v", h)
	}
	// The simulator is asked again, at steady loads on each side of the limit.
	for factor, wantMissed := range map[float64]bool{0.7: false, 1.3: true} {
		s.Duration, s.Load = 20*time.Minute, sim.ConstantLoad(factor**h.Limit/3020)
		truth, err := sim.Play(t.Context(), s, func(sim.Scrape) error { return nil })
		ttft, _ := truth.TTFT.Quantile(0.95)
		itl, _ := truth.ITL.Quantile(0.95)
		if missed := ttft > 250*time.Millisecond || itl > 50*time.Millisecond; err != nil || missed != wantMissed {
			t.Errorf("at %g times the limit of %g: TTFT %v, ITL %v (%v)", factor, *h.Limit, ttft, itl, err)
		}
	}
}
