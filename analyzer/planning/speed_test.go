//go:build bench && linux

package planning

import (
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/sim"
)

func cpuTime(t *testing.T) time.Duration {
	t.Helper()
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func TestSpeedOfAForecast(t *testing.T) {
	m := play(t, sim.DemoDay(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)))
	before := cpuTime(t)
	a, err := Plan(t.Context(), m, config.Default(), Question{Traffic: 2})
	took := cpuTime(t) - before
	if err != nil || len(a.Forecasts) != 1 {
		t.Fatalf("got %+v, %v", a, err)
	}
	if t.Logf("a fit and forecast took %s of CPU", took); took > 3*time.Second {
		t.Error("want under 3s")
	}
}
