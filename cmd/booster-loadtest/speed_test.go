//go:build bench && linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

type percentiles struct{ P50, P99 float64 }

type latencies struct {
	TTFT percentiles `json:"ttft_seconds"`
	ITL  percentiles `json:"itl_seconds"`
}

// A trial is one client against a fresh truthserver, each on a core of its own.
type trial struct {
	reported, truth               latencies
	chunks, cpuSeconds, mebibytes float64
}

func runTrial(t *testing.T, pace string, client func(port int) []string) trial {
	t.Helper()
	port := peertest.FreeAddress(t).Port
	server := exec.CommandContext(t.Context(), "taskset", strings.Fields(fmt.Sprintf("-c 0 %s -port %d -life 30m %s", peertest.Program(t, "yardstick/truthserver"), port, pace))...)
	pipe, err := server.StdoutPipe()
	if err != nil || server.Start() != nil {
		t.Fatal("cannot start the server", err)
	}
	said := bufio.NewReader(pipe)
	if _, err := said.ReadString('\n'); err != nil {
		t.Fatal(err)
	}

	var (
		tr                  trial
		printed, complaints bytes.Buffer
	)
	cmd := exec.CommandContext(t.Context(), "taskset", append([]string{"-c", "1"}, client(port)...)...)
	cmd.Stdout, cmd.Stderr = &printed, &complaints
	done := make(chan error, 1)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { done <- cmd.Wait() }()
	// A child's rusage includes the peak of this process, so its own is read while it runs.
	for len(done) == 0 {
		tr.mebibytes = max(tr.mebibytes, peertest.Mebibytes(cmd.Process.Pid, "VmHWM"))
		time.Sleep(50 * time.Millisecond)
	}
	var truth struct {
		latencies
		Chunks float64
	}
	var report struct {
		latencies
		Runs []latencies
	}
	if err := <-done; err != nil || server.Process.Signal(syscall.SIGTERM) != nil || json.NewDecoder(said).Decode(&truth) != nil ||
		server.Wait() != nil || json.Unmarshal(printed.Bytes(), &report) != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &printed, &complaints)
	}
	tr.truth, tr.reported = truth.latencies, append(report.Runs, report.latencies)[0]
	tr.chunks, tr.cpuSeconds = truth.Chunks, (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	return tr
}

func median(trials []trial, of func(trial) float64) float64 {
	var values []float64
	for _, tr := range trials {
		values = append(values, of(tr))
	}
	slices.Sort(values)
	return values[len(values)/2]
}

func ours(t *testing.T, program string, streams, requests, tokens int) func(int) []string {
	return func(port int) []string {
		return strings.Fields(fmt.Sprintf("%s run --url 127.0.0.1:%d --concurrency %d --requests %d --input-tokens 32 --output-tokens %d --format json --out-dir %s",
			program, port, streams, requests, tokens, t.TempDir()))
	}
}

func TestSpeedAgainstTheTruth(t *testing.T) {
	program := peertest.Build(t, "booster-loadtest")
	for _, c := range []struct {
		name, pace                string
		streams, requests, tokens int
	}{
		{"64 streams", "", 64, 256, 100}, {"512 streams", "", 512, 2048, 100}, {"2048 streams", "", 2048, 4096, 100}, {"unpaced", "-itl 0", 64, 512, 2000},
	} {
		t.Run(c.name, func(t *testing.T) {
			var own, plain []trial
			for range 3 {
				own = append(own, runTrial(t, c.pace, ours(t, program, c.streams, c.requests, c.tokens)))
				plain = append(plain, runTrial(t, c.pace, func(port int) []string {
					return strings.Fields(fmt.Sprintf("%s -port %d -concurrency %d -requests %d -output-tokens %d", peertest.Program(t, "yardstick/plainclient"), port, c.streams, c.requests, c.tokens))
				}))
			}
			speed, memory := func(tr trial) float64 { return tr.chunks / tr.cpuSeconds }, func(tr trial) float64 { return tr.mebibytes }
			for name, trials := range map[string][]trial{"ours       ": own, "plainclient": plain} {
				t.Logf("%s error in ms: TTFT %.3f / %.3f, ITL %.3f / %.3f; %.0f chunks per CPU-second; %.1f MiB", name,
					median(trials, func(tr trial) float64 { return 1e3 * (tr.reported.TTFT.P50 - tr.truth.TTFT.P50) }),
					median(trials, func(tr trial) float64 { return 1e3 * (tr.reported.TTFT.P99 - tr.truth.TTFT.P99) }),
					median(trials, func(tr trial) float64 { return 1e3 * (tr.reported.ITL.P50 - tr.truth.ITL.P50) }),
					median(trials, func(tr trial) float64 { return 1e3 * (tr.reported.ITL.P99 - tr.truth.ITL.P99) }), median(trials, speed), median(trials, memory))
			}
			t.Logf("ratios: speed %.2f, memory %.2f", median(own, speed)/median(plain, speed), median(own, memory)/median(plain, memory))
		})
	}
}

func TestSpeedMemoryOverAMillionRequests(t *testing.T) {
	program := peertest.Build(t, "booster-loadtest")
	for _, requests := range []int{100_000, 1_000_000} {
		t.Logf("%d requests: peak %.1f MiB", requests, runTrial(t, "-ttft 0 -itl 0", ours(t, program, 64, requests, 2)).mebibytes)
	}
}
