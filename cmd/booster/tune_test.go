//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/peertest"
	"gpubooster/tune"
)

// A tuning is one command line of booster tune, with folders of its own.
type tuning struct {
	t    *testing.T
	args []string
}

func newTuning(t *testing.T, objectives string, args ...string) tuning {
	return tuning{t, append([]string{"tune", "--format=json", "--config", tempFile(t, objectives), "--out-dir", t.TempDir(), "--state-dir", t.TempDir()}, args...)}
}

func (u tuning) command() *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), os.Args[0], u.args...)
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1")
	return cmd
}

func (u tuning) run() (r tune.Result, said string) {
	u.t.Helper()
	var stderr strings.Builder
	cmd := u.command()
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || json.Unmarshal(out, &r) != nil {
		u.t.Fatalf("%v after saying\n%s\n%s", err, &stderr, out)
	}
	return r, stderr.String()
}

func simAt(address *net.TCPAddr, flags ...string) []string {
	return append([]string{"--engine-url", "http://" + address.String(), "--", os.Args[0], "sim", "--port", strconv.Itoa(address.Port)}, flags...)
}

func isListening(address *net.TCPAddr) bool {
	conn, err := net.Dial("tcp", address.String())
	return err == nil && conn.Close() == nil
}

// anyLatency keeps a busy test host from deciding the result.
const anyLatency = "objectives:\n  ttft_p95: 10m\n  itl_p95: 10m\n"

func TestTuneGoesOnAfterAKillAndACrash(t *testing.T) {
	t.Parallel()
	address := peertest.FreeAddress(t)
	u := newTuning(t, anyLatency, append([]string{
		"--rate=60", "--minimize=latency", "--input-tokens=20", "--output-tokens=2", "--budget=4m", "--max-starts=3",
		"--try=--block-size=0", "--try=--no-enable-prefix-caching",
		"--pin=--max-num-seqs,--max-num-batched-tokens,--long-prefill-token-threshold,--gpu-memory-utilization",
	}, simAt(address, "--max-num-seqs=64")...)...)

	first := u.command()
	stderr, err := first.StderrPipe()
	if err != nil || first.Start() != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stderr); lines.Scan() && !strings.Contains(lines.Text(), "msg=Measured trial=trial-3"); {
		t.Log(lines.Text())
	}
	if err := first.Process.Kill(); err != nil || first.Wait() == nil {
		t.Fatal("the search had ended before it was killed")
	}
	for deadline := time.Now().Add(time.Minute); isListening(address); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the server outlives the search")
		}
	}

	r, said := u.run()
	if len(r.Trials) != 3 || strings.Count(said, "msg=Starting") != 1 || isListening(address) {
		t.Fatalf("%d trials after saying\n%s", len(r.Trials), said)
	}
	if failure := r.Trials[1].Failure; !strings.Contains(failure, "--block-size") {
		t.Errorf("the second trial failed with %q", failure)
	}
	if args := r.Trials[2].Args; !slices.Contains(args, "--max-num-seqs=64") || !slices.Contains(args, "--no-enable-prefix-caching") || r.Baseline.Rate != 60 {
		t.Errorf("the last trial ran %q, and the first served %g", args, r.Baseline.Rate)
	}
}

func TestTuneLeavesAnotherServerAlone(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer other.Close()
	cmd := newTuning(t, anyLatency, simAt(other.Listener.Addr().(*net.TCPAddr))...).command()
	said, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != cli.ExitError || !strings.Contains(string(said), "another program already answers") || requests.Load() > 0 {
		t.Errorf("%s after %d requests and saying\n%s", cmd.ProcessState, requests.Load(), said)
	}
}

func TestTuneSaysWhatToChange(t *testing.T) {
	t.Parallel()
	for want, arg := range map[string]string{
		"--allow-lossy": "--try=--kv-cache-dtype=fp8", "--rate 5": "--minimize=latency", "absent.jsonl": "--trace=absent.jsonl", "above 0": "--max-starts=0",
	} {
		cmd := newTuning(t, anyLatency, append([]string{arg}, simAt(peertest.FreeAddress(t))...)...).command()
		if said, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != cli.ExitError || !strings.Contains(string(said), want) {
			t.Errorf("%s: %s after saying %q", arg, cmd.ProcessState, said)
		}
	}
}
