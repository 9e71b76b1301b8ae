package analyzer_test

import (
	"testing"
	"time"

	"gpubooster/internal/sim"
)

// The simulator runs on the model that forecasts, so this proves only the plumbing.
func TestAdviceGetsASizeThatHolds(t *testing.T) {
	t.Parallel()
	tr := newTrial(1, func(tr *trial) {
		day := sim.DemoDay(simStart)
		tr.Scenario, tr.engine, tr.replicas = day, day.Replicas[0].Config, len(day.Replicas)
		tr.Duration, tr.Surges[0].From = 2*time.Hour, time.Hour
		tr.Load = func(at time.Duration) float64 { return 4 + 10*min(at.Hours(), 1) }
	})
	first := tr.diagnosis(t).Findings[0]
	// No change makes the surge's own prefill short enough.
	if len(first.Forecasts) != 1 || first.Forecasts[0].Meets {
		t.Fatalf("%s has the forecasts %+v", first.ID, first.Forecasts)
	}
	advised := first.Forecasts[0]
	tr.apply(t, advised.Change)
	after := tr.diagnosis(t).Incidents[0].Broken[0]
	if after.Figure != advised.Figure || after.Value.Upper < advised.Would.Low || after.Value.Lower > advised.Would.High {
		t.Errorf("the forecast was %+v, and %s became %v", advised.Would, after.Name, after.Value)
	}
}
