//go:build bench && linux

package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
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

func TestSoak(t *testing.T) {
	h := newHost(t, `echo $$ > engine.pid; `+simulated)
	tap, args := soakFlags(t)
	cmd, said := h.start(args...)
	victim := func() int {
		text, _ := os.ReadFile(h.dir + "/engine.pid")
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		return pid
	}
	soak{host: h, cmd: cmd, said: said, tap: tap, model: "sim-32b", pause: time.Minute, victim: victim}.run()
}

func soakFlags(t *testing.T) (tap string, args []string) {
	tap = peertest.FreeAddress(t).String()
	return tap, []string{
		"--tap.listen-address", tap, "--tap.metrics-address", peertest.FreeAddress(t).String(),
		"--scrape-interval=1s", "--poll-interval=1s", "--stall-timeout=8s", "--stop-timeout=2s", "--max-restarts=-1", "--stable-after=20s",
	}
}

// A soak loads a whole stack through its tap while the engine is killed and
// frozen in turn. The load tester's counts are the truth for the report.
type soak struct {
	*host
	cmd        *exec.Cmd
	said       func(pattern string) string
	tap, model string
	// pause is the time between two faults, and victim returns the process that gets the next.
	pause  time.Duration
	victim func() int
}

func (s soak) run() {
	t, cmd := s.t, s.cmd
	prometheus, page := s.said(`--prometheus-url (\S+)`), s.said(`Report page: (\S+)`)
	embeddedtest.Await(t, prometheus, fmt.Sprintf(
		`count_over_time(booster_tap_requests_total{model_name=%q}[1m]) > 3 and on () booster_launcher_state{state="ready"} == 1`, s.model))

	opts := loadOptions(t, s.tap)
	opts.Workload.OutputTokens = 32
	start := time.Now()
	tester, err := loadtest.New(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	faults := int(*soakTime/s.pause) - 1
	go func() {
		for i := range faults {
			time.Sleep(s.pause)
			if pid := s.victim(); pid <= 0 || syscall.Kill(pid, []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP}[i%2]) != nil {
				t.Errorf("no engine for fault %d", i+1)
			}
			descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
			t.Logf("fault %d: %.0f MiB, %d descriptors, report page answers: %t", i+1, peertest.Mebibytes(cmd.Process.Pid, "VmRSS"), len(descriptors), answers(page+"/?range=1h"))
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
