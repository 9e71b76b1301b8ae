//go:build bench && linux

package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/loadtest"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "length of TestSoak")

// TestSoak loads a whole stack through its tap while the engine is killed and
// frozen in turn. The load tester's counts are the truth for the report.
func TestSoak(t *testing.T) {
	s, tap := newHost(t, `echo $$ > engine.pid; `+simulated), peertest.FreeAddress(t).String()
	cmd, said := s.start("--tap.listen-address", tap, "--tap.metrics-address", peertest.FreeAddress(t).String(),
		"--scrape-interval=1s", "--poll-interval=1s", "--stall-timeout=8s", "--stop-timeout=2s", "--max-restarts=-1", "--stable-after=20s")
	prometheus, page := said(`--prometheus-url (\S+)`), said(`Report page: (\S+)`)
	embeddedtest.Await(t, prometheus, `count_over_time(booster_tap_requests_total{model_name="sim-32b"}[1m]) > 3 and on () booster_launcher_state{state="ready"} == 1`)

	opts := loadOptions(t, tap)
	opts.Workload.OutputTokens = 32
	start := time.Now()
	tester, err := loadtest.New(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	faults := int(*soakTime/time.Minute) - 1
	go func() {
		for i := range faults {
			time.Sleep(time.Minute)
			text, _ := os.ReadFile(s.dir + "/engine.pid")
			if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err != nil || syscall.Kill(pid, []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}[i%2]) != nil {
				t.Errorf("no engine to fault in minute %d", i+1)
			}
			descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
			t.Logf("minute %d: %.0f MiB, %d descriptors, report page answers: %t", i+1, peertest.Mebibytes(cmd.Process.Pid, "VmRSS"), len(descriptors), answers(page+"/?range=1h"))
		}
	}()
	run, err := tester.Run(t.Context(), loadtest.Level{Rate: 10, Arrivals: loadtest.Poisson, Requests: int(10 * soakTime.Seconds())})
	if err != nil {
		t.Fatal(err)
	}
	time.Sleep(5 * time.Second) // For the last scrapes.

	r := analyzeFrom(t, prometheus, "", start.Add(-2*time.Second), time.Since(start)+2*time.Second)
	restarts := embeddedtest.Query(t, prometheus, "sum(booster_launcher_restarts_total)", time.Now())[0].Value
	tokens, served := r.Figures["output_tokens"].Value, float64(*run.OutputTokens)
	t.Logf("%d faults, %v restarts; %d ok and %d failed; the report has %g and %g, %g of %g tokens, and %d incidents", faults, restarts,
		run.Requests.OK, *run.Requests.Failed, r.Figures["tap_served"].Value, r.Figures["tap_errors"].Value, tokens, served, len(r.Incidents))
	// An engine's tokens since its last scrape die with it: 320 a second.
	if int(restarts) != faults || r.Figures["tap_errors"].Value != float64(*run.Requests.Failed) || math.Abs(tokens-served) > 2*320*float64(faults) || len(r.Incidents) == 0 {
		t.Error("the report and the launcher disagree with what happened")
	}
	if err := cmd.Process.Signal(os.Interrupt); err != nil || cmd.Wait() != nil || answers(s.engine+"/health") {
		t.Errorf("after Ctrl-C: %v, %s", err, cmd.ProcessState)
	}
}
