//go:build bench && linux

package service

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/fleettest"
)

func processorTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// timeView logs the best of five times that a view takes. Prometheus runs in this process, so its work is included.
func timeView(t *testing.T, path string, limit time.Duration, service func() *Service) {
	t.Helper()
	var walls, cpus []time.Duration
	var size int
	for range 5 {
		s, start, before := service(), time.Now(), processorTime(t)
		w := get(s, path)
		for w.Code == http.StatusAccepted {
			w = get(s, path)
		}
		walls, cpus, size = append(walls, time.Since(start)), append(cpus, processorTime(t)-before), w.Body.Len()
		want(t, w, http.StatusOK, "<figure")
	}
	t.Logf("%-75s %v (limit %v), %v of CPU, %d kB", path, slices.Min(walls).Round(time.Millisecond), limit, slices.Min(cpus).Round(time.Millisecond), size/1000)
}

func TestSpeedViewsAt80Replicas(t *testing.T) {
	const incident = "/incident?model=chat&began=2026-03-01T01:35:00Z"
	spread := func() *fleettest.Fleet { return troubledFleet(40, 2, 0) }
	inOne := func() *fleettest.Fleet {
		f := troubledFleet(1, 0, 0)
		for i := range 77 {
			p := fleettest.Pod{Name: fmt.Sprint("chat-7d9f8b6c5d-b", 1000+i), Model: "chat", Work: fleettest.Always(fleettest.Healthy(2))}
			f.Add(p)
			f.AddGPU(p, fmt.Sprint("GPU-", i), 70, 90)
		}
		return f
	}
	for name, fleet := range map[string]func() *fleettest.Fleet{"in 40 deployments": spread, "in one deployment": inOne} {
		t.Run(name, func(t *testing.T) {
			prometheus := fleet().Serve(t)
			fresh := func() *Service { return serviceAtEnd(t, prometheus) }
			t.Log("A first view:")
			timeView(t, "/deployment?model=chat&namespace=prod&range=1h", time.Second, fresh)
			timeView(t, incident, time.Second, fresh)

			t.Log("With the data in memory:")
			s := fresh()
			for _, path := range []string{"/", "/deployment?model=chat&namespace=prod", "/replica?model=chat&replica=" + failingPod, incident} {
				timeView(t, path, 200*time.Millisecond, func() *Service { return s })
			}
		})
	}
}
