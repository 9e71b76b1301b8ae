//go:build bench && linux

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/peertest"
	"gpubooster/rules/backtest"
)

// TestSpeedBacktest replays our rules over fleetgen's histories on Prometheus 3.16.
func TestSpeedBacktest(t *testing.T) {
	program := peertest.Build(t, "booster-analyze")
	for _, size := range []struct{ days, replicas int }{{1, 8}, {7, 8}, {1, 80}} {
		t.Run(fmt.Sprintf("%dd-%dreplicas", size.days, size.replicas), func(t *testing.T) {
			blocks := t.TempDir()
			var truth struct{ End string }
			runForJSON(t, &truth, peertest.Program(t, "yardstick/fleetgen"), "-out", blocks,
				"-days", strconv.Itoa(size.days), "-replicas", strconv.Itoa(size.replicas), "-seed", "1")
			url := peertest.Prometheus3(t, blocks)

			var result backtest.Result
			began := time.Now()
			usage := runForJSON(t, &result, program, "backtest", "--prometheus-url", url, "--range", fmt.Sprint(size.days, "d"), "--end", truth.End, "--format", "json")
			t.Logf("%.1f s, %.1f s of CPU, %d MiB at peak; %d firings of %d alerts", time.Since(began).Seconds(),
				time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds(), usage.Maxrss>>10, len(result.Firings), len(result.Totals))
		})
	}
}

// runForJSON runs a program, decodes what it prints and returns what it used.
func runForJSON[T any](t *testing.T, into *T, program string, args ...string) *syscall.Rusage {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	text, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return cmd.ProcessState.SysUsage().(*syscall.Rusage)
}
