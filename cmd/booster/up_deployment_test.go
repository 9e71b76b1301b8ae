//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/launcher"
)

// A host is booster up with a stand-in for vllm that serves the simulator.
type host struct {
	t           *testing.T
	dir, engine string
	args        []string
}

func newHost(t *testing.T, serve string) *host {
	port := peertest.FreeAddress(t).Port
	s := &host{t: t, dir: t.TempDir(), engine: fmt.Sprint("http://127.0.0.1:", port)}
	script := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *--help*|*--version*) exit 1;; esac\nBOOSTER=%q PORT=%d\n%s\n", os.Args[0], port, serve)
	if err := os.WriteFile(filepath.Join(s.dir, "vllm"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	s.args = strings.Fields(fmt.Sprintf("--model sim-32b --vllm %s/vllm --port %d --force --max-restarts 0 --state-dir %[1]s --data-dir %[1]s/data --launcher.listen-address 127.0.0.1:%[3]d",
		s.dir, port, peertest.FreeAddress(t).Port))
	t.Cleanup(func() {
		if owner, found, _ := s.launcher(); found {
			_ = syscall.Kill(owner.PID, syscall.SIGTERM)
		}
	})
	return s
}

// launcher returns that of the host's first engine.
func (s *host) launcher() (launcher.Owner, bool, error) {
	name := strings.Replace(s.engine, "http://127.0.0.1", "localhost", 1)
	return (&launcher.SupervisionFlags{StateDir: s.dir}).FindOwner(context.Background(), name)
}

// get returns a URL's page, or nothing unless the status is 200.
func get(url string) (page string, ok bool) {
	resp, err := http.Get(url)
	if err != nil {
		return "", false
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return string(text), err == nil && resp.StatusCode == http.StatusOK
}

func answers(url string) bool {
	_, ok := get(url)
	return ok
}

// start returns the process and a function that waits for a pattern in its output.
func (s *host) start(args ...string) (*exec.Cmd, func(pattern string) string) {
	output, err := os.CreateTemp(s.dir, "output")
	if err != nil {
		s.t.Fatal(err)
	}
	defer output.Close()
	cmd := upProcess(s.t, append(s.args, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, output, output
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	return cmd, func(pattern string) string {
		s.t.Helper()
		for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
			said, _ := os.ReadFile(output.Name())
			if match := regexp.MustCompile(pattern).FindSubmatch(said); match != nil {
				return string(match[len(match)-1])
			} else if time.Now().After(deadline) {
				s.t.Fatalf("no %s in\n%s", pattern, said)
			}
		}
	}
}

const simulated = `exec "$BOOSTER" sim --port $PORT --tensor-parallel-size 8`

func TestTheModelOutlivesMonitoringAndStopsWithIt(t *testing.T) {
	t.Parallel()
	s := newHost(t, simulated)
	first, said := s.start()
	embeddedtest.Await(t, said(`--prometheus-url (\S+)`), `booster_launcher_state{state="ready"} == 1 and on () up{job="engine"} offset 2s == 1`)
	if err := first.Process.Kill(); err != nil || first.Wait() == nil {
		t.Fatal(err)
	}
	if !answers(s.engine + "/health") {
		t.Fatal("the model died with its monitoring")
	}

	second, said := s.start()
	said("attaching to it")
	resp, err := http.Get(said(`Report page: (\S+)`) + "/api/v1/report?range=5m")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); !strings.Contains(string(body), `"name":"sim-32b"`) {
		t.Errorf("the report is %s", body)
	}
	if err := second.Process.Signal(os.Interrupt); err != nil || second.Wait() != nil || answers(s.engine+"/health") {
		t.Errorf("after Ctrl-C: %v, %s", err, second.ProcessState)
	}
}

func TestUpEndsIfTheModelNeverStarts(t *testing.T) {
	t.Parallel()
	cmd, said := newHost(t, "echo CUDA out of memory; exit 1").start()
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != cli.ExitError {
		t.Error(cmd.ProcessState)
	}
	said(`(?s)CUDA out of memory.*the model did not start`)
}

func TestUpRunsTheTapApartAndDrainsIt(t *testing.T) {
	t.Parallel()
	s, tap := newHost(t, simulated), peertest.FreeAddress(t).String()
	cmd, said := s.start("--tap.listen-address", tap, "--tap.metrics-address", peertest.FreeAddress(t).String(), "--poll-interval=50ms")
	embeddedtest.Await(t, said(`--prometheus-url (\S+)`), `booster_tap_requests_total{model_name="sim-32b"} and on () booster_launcher_state{state="ready"} == 1`)
	resp, err := http.Post("http://"+tap+"/v1/completions", "application/json", strings.NewReader(`{"model":"sim-32b","prompt":"a","max_tokens":200,"ignore_eos":true,"stream":true}`))
	if err != nil || cmd.Process.Signal(os.Interrupt) != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || !strings.HasSuffix(string(body), "data: [DONE]\n\n") || cmd.Wait() != nil || answers("http://"+tap+"/health") {
		t.Errorf("%v, %s, after %d bytes", err, cmd.ProcessState, len(body))
	}
}

func TestCtrlCEndsTheEngineOfAKilledLauncher(t *testing.T) {
	t.Parallel()
	s := newHost(t, simulated)
	cmd, said := s.start()
	embeddedtest.Await(t, said(`--prometheus-url (\S+)`), `booster_launcher_state{state="ready"} == 1`)
	owner, found, err := s.launcher()
	if !found || syscall.Kill(owner.PID, syscall.SIGKILL) != nil {
		t.Fatal(owner, err)
	}
	said("The launcher has ended|the model did not start")
	if _ = cmd.Process.Signal(os.Interrupt); cmd.Wait() != nil && cmd.ProcessState.ExitCode() != cli.ExitError || answers(s.engine+"/health") {
		t.Errorf("the engine outlived Ctrl-C: %s", cmd.ProcessState)
	}
}

func TestUpRefusesTheAddressOfAnotherLauncher(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer other.Close()
	cmd, said := newHost(t, simulated).start("--launcher.listen-address", other.Listener.Addr().String())
	said("choose another with --launcher.listen-address")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != cli.ExitError {
		t.Error(cmd.ProcessState)
	}
}
