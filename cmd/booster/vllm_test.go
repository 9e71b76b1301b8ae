//go:build vllm && peers && linux

package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
)

// TestVLLMUnderUp runs the whole stack around the vLLM that "make test-vllm"
// installs, which has only its worker replaced.
func TestVLLMUnderUp(t *testing.T) {
	folder, err := filepath.Abs("testdata/tiny") // One character is one token.
	if err != nil {
		t.Fatal(err)
	}
	s, tap := newStack(t, ""), peertest.FreeAddress(t).String()
	cmd, said := s.start("--vllm", peertest.Program(t, "vllm/bin/vllm"), "--model", folder, "--served-model-name=tiny",
		"--tap.listen-address", tap, "--tap.metrics-address", peertest.FreeAddress(t).String(),
		"--scrape-interval=1s", "--poll-interval=1s", "--stall-timeout=10s", "--stop-timeout=2s", "--max-restarts=2")
	prometheus := said(`--prometheus-url (\S+)`)
	settle := func() {
		t.Helper()
		embeddedtest.Await(t, prometheus, fmt.Sprintf(`timestamp(vllm:generation_tokens_total) > %v + 2 and on () timestamp(booster_tap_requests_total{model_name="tiny"}) > %[1]v + 2`, model.Now()))
	}
	said(`msg=Ready`)
	opts := loadOptions(t, tap)
	opts.Workload.InputTokens, opts.Workload.OutputTokens, opts.Workload.SharedPrefix = 1000, 50, 0.5
	settle()
	tester, err := loadtest.New(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	load := func(requests int) *result.Run {
		t.Helper()
		run, err := tester.Run(t.Context(), loadtest.Level{Concurrency: 4, Requests: requests})
		if err != nil || run.Requests.OK != requests || *run.OutputTokens != int64(50*requests) {
			t.Fatalf("%v: %+v", err, run)
		}
		return run
	}

	settle()
	start := time.Now()
	run := load(100)
	settle()
	figures := analyzeFrom(t, prometheus, "", start, time.Since(start)).Figures
	for name, want := range map[string]float64{
		"requests": 100, "output_tokens": float64(*run.OutputTokens), "prompt_tokens": float64(*run.InputTokens),
		"cache_hit_ratio": float64(*run.CachedTokens) / float64(*run.InputTokens),
	} {
		if got := figures[name].Value; want == 0 || math.Abs(got-want) > 1e-9*want {
			t.Errorf("the report has %g %s, and the clients %g", got, name, want)
		}
	}
	// This range holds the time before the tap knew the model.
	got, want := analyzeFrom(t, prometheus, "", time.Now().Add(-time.Hour), time.Hour).Figures["ttft_p50_seconds"], run.TTFT.Percentiles[50]
	if got.Lower < 0.8*want || got.Upper > 1.2*want {
		t.Errorf("the report has a median TTFT of %v, and the clients %g", got, want)
	}

	latestCore := func() int {
		pid, err := strconv.Atoi(said(`(?s).*EngineCore_DP0 pid=(\d+)`))
		if err != nil {
			t.Fatal(err)
		}
		return pid
	}
	cores := []int{latestCore()}
	for _, fault := range []struct {
		signal syscall.Signal
		log    string
	}{{syscall.SIGKILL, `cause=crash.*died unexpectedly`}, {syscall.SIGSTOP, `cause=hang`}} {
		if err := syscall.Kill(latestCore(), fault.signal); err != nil {
			t.Fatal(err)
		}
		said(`(?s)` + fault.log + `.*msg=Ready`)
		load(8)
		cores = append(cores, latestCore())
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil || cmd.Wait() != nil {
		t.Error(err, cmd.ProcessState)
	}
	for _, core := range cores {
		if syscall.Kill(core, 0) == nil {
			t.Errorf("process %d is left", core)
		}
	}
}
