//go:build unix

package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"gpubooster/internal/cli"
	"gpubooster/internal/embedded/embeddedtest"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		os.Exit(run())
	}
	os.Exit(m.Run())
}

// upProcess returns a command that runs booster up on free ports.
func upProcess(t *testing.T, args ...string) *exec.Cmd {
	args = append([]string{"up", "--web.listen-address=127.0.0.1:0", "--report.listen-address=127.0.0.1:0", "--scrape-interval=100ms"}, args...)
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "XDG_STATE_HOME="+t.TempDir())
	// The tap would outlive a kill.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// startUp starts cmd and returns the URL in the command that it says to run next.
func startUp(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(stderr, &said)); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), "booster-analyze --range 1h --prometheus-url "); ok {
			return url
		}
	}
	t.Fatalf("booster up ended after saying:\n%s", &said)
	return ""
}

// countingEngine returns the URL of a page whose counter grows with each scrape.
func countingEngine(t *testing.T) string {
	var scrapes atomic.Int64
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "scrapes_total", scrapes.Add(1))
	}))
	t.Cleanup(engine.Close)
	return engine.URL
}

func TestUpSurvivesKillAndStopsCleanly(t *testing.T) {
	args := []string{"--engine-url", countingEngine(t) + "/v1", "--data-dir", t.TempDir()}
	first := upProcess(t, args...)
	const stored = "count_over_time(scrapes_total[1h])"
	before := embeddedtest.Await(t, startUp(t, first), stored+" >= 5")[0]
	if err := first.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := first.Wait(); err == nil {
		t.Fatal("the process had ended before it was killed")
	}

	second := upProcess(t, args...)
	url := startUp(t, second)
	if after := embeddedtest.Query(t, url, stored, before.Timestamp.Time()); len(after) != 1 || after[0].Value < before.Value {
		t.Errorf("%v samples before the kill, %v after", before.Value, after)
	}
	embeddedtest.Await(t, url, fmt.Sprintf("%s > %v + 3", stored, before.Value))

	if err := second.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := second.Wait(); err != nil {
		t.Errorf("after SIGTERM: %v", err)
	}
}

func TestUpReadsURLsFromTheEnvironment(t *testing.T) {
	t.Setenv("BOOSTER_ENGINE_URL", countingEngine(t)+" "+countingEngine(t))
	embeddedtest.Await(t, startUp(t, upProcess(t, "--data-dir", t.TempDir())), `sum(up{job="engine"}) == 2 and count(booster_engine_up) == 2`)
}

func TestUpSaysWhatToChange(t *testing.T) {
	engine, held := countingEngine(t), t.TempDir()
	busy := strings.TrimPrefix(embeddedtest.ServeDir(t, held), "http://")
	for want, args := range map[string][]string{
		"choose another with --web.listen-address":    {"--web.listen-address", busy},
		"choose another with --report.listen-address": {"--report.listen-address", busy},
		"choose another folder with --data-dir":       {"--data-dir", held},
		"--engine-url number 2: not a URL":            {"--engine-url", "http://me:secret@localhost:port"},
		"--alertmanager-url number 1: not a URL":      {"--alertmanager-url", "http://me:secret@localhost:port"},
		"file.yml has no rules":                       {"--rules", tempFile(t, "")},
		"absent.yaml":                                 {"--config", "absent.yaml"},
		"--retention-size is negative":                {"--retention-size=-1GiB"},
	} {
		cmd := upProcess(t, append([]string{"--engine-url", engine, "--data-dir", t.TempDir()}, args...)...)
		said, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != cli.ExitError || !strings.Contains(string(said), want) || strings.Contains(string(said), "secret") {
			t.Errorf("%v: %s after saying %q; want status 2 and %q", args, cmd.ProcessState, said, want)
		}
	}
}
