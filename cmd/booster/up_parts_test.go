//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpubooster/internal/cli"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
)

func awaitReady(t *testing.T, said func(string) string) (prometheus string) {
	t.Helper()
	prometheus = said(`--prometheus-url (\S+)`)
	embeddedtest.Await(t, prometheus, `booster_launcher_state{state="ready"} == 1 and on () time() - timestamp(booster_launcher_state) < 0.2`)
	return prometheus
}

// end sends a signal and checks the exit status, which is -1 after a kill.
func end(t *testing.T, cmd *exec.Cmd, signal syscall.Signal, status int) {
	t.Helper()
	_ = cmd.Process.Signal(signal) // Signal 0 only waits, for a process that may have ended.
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%s, want status %d", cmd.ProcessState, status)
	}
}

func TestLeftoversAreAdoptedOnlyIfTheyAreWhatWasAskedFor(t *testing.T) {
	t.Parallel()
	s, tap := newHost(t, simulated), peertest.FreeAddress(t).String()
	s.args = append(s.args, "--tap.listen-address", tap, "--tap.metrics-address", peertest.FreeAddress(t).String())
	first, said := s.start()
	awaitReady(t, said)
	end(t, first, syscall.SIGKILL, -1)

	otherModel, said := s.start("--model", "other")
	said(`a launcher \(pid \d+\) already serves sim-32b`)
	end(t, otherModel, 0, cli.ExitError)
	otherEngine, said := s.start("--port", fmt.Sprint(peertest.FreeAddress(t).Port), "--launcher.listen-address", peertest.FreeAddress(t).String())
	said(`a tap \(pid \d+\) already serves`)
	end(t, otherEngine, 0, cli.ExitError)
	if !answers("http://" + tap + "/health") {
		t.Fatal("a refused command stopped what it found")
	}

	same, said := s.start()
	said(`(?s)left its tap.*left its launcher.*Report page`)
	if end(t, same, syscall.SIGHUP, cli.ExitDone); answers("http://"+tap+"/v1/models") || answers(s.engine+"/health") {
		t.Error("the tap or the model outlived SIGHUP")
	}
}

func TestASecondUpLeavesTheModelOfTheFirst(t *testing.T) {
	t.Parallel()
	s := newHost(t, simulated)
	first, said := s.start()
	awaitReady(t, said)
	second, said := s.start("--data-dir", t.TempDir())
	said(`(?s)leaving it running.*Report page`)
	if end(t, second, syscall.SIGINT, cli.ExitDone); !answers(s.engine + "/health") {
		t.Error("the second stopped the model")
	}
	if end(t, first, syscall.SIGINT, cli.ExitDone); answers(s.engine + "/health") {
		t.Error("the first left the model")
	}
}

// atPlannedPort serves the simulator wherever the plan says, and notes its GPUs.
const atPlannedPort = `PORT=$(echo "$*" | sed 's/.*--port \([0-9]*\).*/\1/'); echo $CUDA_VISIBLE_DEVICES > gpus-$PORT
exec "$BOOSTER" sim --port $PORT`

func TestUpRunsReplicas(t *testing.T) {
	t.Parallel()
	s, port := newHost(t, atPlannedPort), peertest.FreePorts(t, 2)
	cmd, said := s.start("--replicas=2", "--tensor-parallel-size=2", "--port", fmt.Sprint(port))
	embeddedtest.Await(t, said(`--prometheus-url (\S+)`), `sum(booster_launcher_state{state="ready"}) == 2 and sum(up{job="engine"}) == 2`)
	end(t, cmd, syscall.SIGINT, cli.ExitDone)
	for i, want := range []string{"0,1\n", "2,3\n"} {
		gpus, _ := os.ReadFile(filepath.Join(s.dir, fmt.Sprint("gpus-", port+i)))
		if string(gpus) != want || answers(fmt.Sprintf("http://127.0.0.1:%d/health", port+i)) {
			t.Errorf("replica %d had GPUs %q, or still answers", i, gpus)
		}
	}
}

func TestUpEndsIfOneReplicaNeverStarts(t *testing.T) {
	t.Parallel()
	s, port := newHost(t, `[ $CUDA_VISIBLE_DEVICES = 1 ] && exit 1; `+atPlannedPort), peertest.FreePorts(t, 2)
	cmd, said := s.start("--replicas=2", "--port", fmt.Sprint(port))
	said("the launcher of replica 1")
	if end(t, cmd, 0, cli.ExitError); answers(fmt.Sprintf("http://127.0.0.1:%d/health", port)) {
		t.Error("the other replica is left")
	}
}

func TestACorruptTierIsTakenOutOfService(t *testing.T) {
	t.Parallel()
	s := newHost(t, `case "$*" in *offloading*) TIER="--kv-offloading-size 8 --corrupt-external-tier";; esac
exec "$BOOSTER" sim --port $PORT --tensor-parallel-size 8 --num-gpu-blocks-override 256 --max-model-len 2048 $TIER`)
	cmd, said := s.start("--", "--kv-offloading-size=8")
	embeddedtest.Await(t, awaitReady(t, said), `booster_launcher_cache_verdict{verdict="corrupt"} == 1`)
	said(`(?s)12 of 12 answers.*msg=Ready`)
	if page, _ := get(s.engine + "/metrics"); strings.Contains(page, `kv_offloading_size="8`) || !strings.Contains(page, "vllm:") {
		t.Errorf("the engine that serves has this page:\n%s", page)
	}
	end(t, cmd, syscall.SIGINT, cli.ExitDone)
}
