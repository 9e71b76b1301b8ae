//go:build bench && linux

package main

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"gpubooster/internal/peertest"
)

func TestSpeedTwoHundredFaults(t *testing.T) {
	hangs := runFaults(t, 10, 20)
	t.Logf("%d hangs were caught after %v to %v (the stall timeout and two probes are %v)", len(hangs), slices.Min(hangs), slices.Max(hangs), 3*faultStall)
}

func TestSpeedCrashIsNoticed(t *testing.T) {
	r := newRig(t)
	r.program = []string{peertest.Build(t, "booster-launch")}
	r.launch("--max-restarts=-1", "--stable-after=1ns")
	times := make([]time.Duration, 50)
	for i := range times {
		pid := r.awaitReady(i + 1)
		killed := time.Now()
		r.must(syscall.Kill(pid, syscall.SIGKILL))
		for r.state() == "ready" {
			time.Sleep(100 * time.Microsecond)
		}
		times[i] = time.Since(killed)
	}
	slices.Sort(times)
	t.Logf("from SIGKILL to unready: median %v, slowest of %d %v (limit 100ms)", times[len(times)/2], len(times), times[len(times)-1])
}

func TestSpeedIdleLauncher(t *testing.T) {
	const idle = time.Minute
	r := newRig(t)
	r.program = []string{peertest.Build(t, "booster-launch")}
	r.launch()
	r.awaitReady(1)
	cpu := func() float64 {
		p, err := procfs.NewProc(r.cmd.Process.Pid)
		r.must(err)
		stat, err := p.Stat()
		r.must(err)
		return stat.CPUTime()
	}
	before := cpu()
	for range idle / (5 * time.Second) {
		time.Sleep(5 * time.Second)
		get(r.url + "/metrics")
	}
	t.Logf("idle for %v and scraped every 5s: %.2f%% of a core (limit 0.5%%), peak %.1f MiB (limit 25)",
		idle, 100*(cpu()-before)/idle.Seconds(), peertest.Mebibytes(r.cmd.Process.Pid, "VmHWM"))
}
