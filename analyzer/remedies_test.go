package analyzer_test

import (
	"testing"
	"time"

	"gpubooster/internal/sim"
)

// The simulator runs on the model that forecasts, so this proves only the plumbing.
func TestAdviceThatIsNotEnoughSaysWhatIs(t *testing.T) {
	t.Parallel()
	tr := newTrial(1, func(tr *trial) {
		day := sim.DemoDay(simStart)
		tr.Scenario, tr.engine, tr.replicas = day, day.Replicas[0].Config, len(day.Replicas)
		tr.Duration, tr.Surges[0].From = 2*time.Hour, time.Hour
		tr.Load = func(at time.Duration) float64 { return 4 + 10*min(at.Hours(), 1) }
	})
	first := tr.diagnosis(t).Findings[0]
	if len(first.Forecasts) != 2 || first.Forecasts[0].Meets {
		t.Fatalf("%s has the forecasts %+v", first.ID, first.Forecasts)
	}
	enough := first.Forecasts[1]
	t.Logf("%+v", first.Forecasts)
	tr.apply(t, enough.Change)
	if incidents := tr.diagnosis(t).Incidents; len(incidents) > 0 {
		t.Errorf("with %+v there is still %+v", enough, incidents)
	}
}
