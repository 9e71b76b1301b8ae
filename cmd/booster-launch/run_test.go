//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestLogsPassThroughAndProbesAddUp(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must(os.WriteFile(filepath.Join(r.dir, holdFile), nil, 0o600))
	r.launch("--stall-timeout", faultStall.String())
	r.await("the phase", func() bool { return r.state() == "starting: loading weights" })
	r.must(os.Remove(filepath.Join(r.dir, holdFile)))
	r.await("the probes' tokens to be all of the engine's", func() bool {
		ours := func(kind string) float64 {
			return metric(r.url, "booster_launcher_probe_tokens_total", fmt.Sprintf(`{engine=%q,kind=%q,model_name="sim-32b"}`, r.address, kind))
		}
		engine := "http://" + r.address
		return ours("output") > 0 && ours("output") == metric(engine, "vllm:generation_tokens_total", "") && ours("prompt") == metric(engine, "vllm:prompt_tokens_total", "")
	})
	r.stop()
	if out, log := r.file("stdout"), r.file("stderr"); out != "engine: out, with the key ***\n" || !strings.Contains(log, "engine: Starting") || strings.Contains(log, apiKey) {
		t.Errorf("standard output is %q", out)
	}
}

func TestStopLetsARequestFinish(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.launch()
	r.awaitReady(1)
	req, err := http.NewRequest(http.MethodPost, "http://"+r.address+"/v1/completions", strings.NewReader(`{"prompt":"a","max_tokens":60,"ignore_eos":true,"stream":true}`))
	r.must(err)
	req.Header.Set("Authorization", "Bearer "+apiKey)
	resp, err := http.DefaultClient.Do(req)
	r.must(err)
	defer resp.Body.Close()
	_, err = resp.Body.Read(make([]byte, 1))
	r.must(err)
	r.must(r.cmd.Process.Signal(syscall.SIGTERM))
	r.stop() // A repeated SIGTERM must not cut the drain short.
	if reply, err := io.ReadAll(resp.Body); err != nil || !strings.Contains(string(reply), "[DONE]") {
		t.Errorf("the reply was cut: %v\n%s", err, reply)
	}
}

func TestSecondInterruptKills(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.launch("--stop-timeout=1h")
	r.awaitReady(1)
	r.fault("deafen")
	r.must(r.cmd.Process.Signal(os.Interrupt))
	r.await("the stop", func() bool { return r.state() == "stopping" })
	r.must(r.cmd.Process.Signal(os.Interrupt))
	r.finish(0)
}

func TestOneLauncherOwnsAnEngine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.launch()
	r.awaitReady(1)
	if owner, _ := r.owner(); owner.PID != r.cmd.Process.Pid {
		t.Errorf("the owner is %+v, want pid %d", owner, r.cmd.Process.Pid)
	}
	r.refuses(fmt.Sprintf("already supervises this engine (pid %d, %s)", r.cmd.Process.Pid, r.url))
	r.awaitReady(1)
	r.stop()
}

func (r *rig) refuses(want string, flags ...string) {
	r.Helper()
	cmd := r.command(flags...)
	if said, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(said), want) {
		r.Errorf("%v, want status 2 and %q in\n%s", cmd.ProcessState, want, said)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.refuses("--stall-timeout must be", "--stall-timeout=0")
	r.refuses("--state-dir", "--state-dir", filepath.Join(os.DevNull, "x"))
	for want, engine := range map[string][]string{
		"executable file not found in $PATH; a retry would not help":            {"no-such-engine"},
		"a retry would not help\n  Cause: error: unrecognized arguments: --x":   {"sh", "-c", "printf 'error: unrecognized arguments: --x' >&2; exit 2"},
		"giving up after 2 restarts (--max-restarts)\n  Last log line: goodbye": {"echo", "goodbye"},
	} {
		r.engine = engine
		r.refuses(want, "--max-restarts=2")
	}
	stranger, err := net.Listen("tcp", r.address)
	r.must(err)
	defer stranger.Close()
	r.refuses("already answers on " + r.address)
	r.engine = nil
	r.refuses("needs --engine-url", "--", "true")
}

func TestNextLauncherEndsWhatAKilledOneLeftAndNothingElse(t *testing.T) {
	t.Parallel()
	r, neighbour := newRig(t), newRig(t)
	r.launch()
	neighbour.launch()
	pid := r.awaitReady(1)
	neighbour.awaitReady(1)
	r.must(r.cmd.Process.Kill())
	<-r.exited
	r.must(syscall.Kill(pid, syscall.SIGKILL))
	if _, found := r.owner(); found {
		t.Error("a dead launcher owns the engine")
	}

	// The engine's pid has gone to a stranger, which runs the same program as the workers.
	stranger := exec.CommandContext(t.Context(), "sleep", "900")
	stranger.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	r.must(stranger.Start())
	state, err := filepath.Glob(filepath.Join(r.dir, "*.json"))
	r.must(err)
	text := r.file(filepath.Base(state[0]))
	recycled := regexp.MustCompile(fmt.Sprintf(`"pid":%d\b`, pid)).ReplaceAllString(text, fmt.Sprintf(`"pid":%d`, stranger.Process.Pid))
	if recycled == text {
		t.Fatalf("the engine is not in %s", text)
	}
	r.must(os.WriteFile(state[0], []byte(recycled), 0o600))

	r.launch()
	r.awaitReady(2)
	r.stop()
	neighbour.awaitReady(1)
	neighbour.stop()
	r.must(stranger.Process.Signal(syscall.SIGUSR1))
	if err := stranger.Wait(); stranger.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGUSR1 {
		t.Errorf("the stranger was ended: %v", err)
	}
}

func TestChildrenOfAnEntryScriptAreLeftAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The helper reads until the test closes its input.
	r.program = []string{"sh", "-c", `exec 3<&0; setsid sh -c 'read line; echo "$line" >helper' <&3 & exec "$@"`, "sh", os.Args[0]}
	cmd := r.command()
	input, err := cmd.StdinPipe()
	r.must(err)
	r.start(cmd)
	r.awaitReady(1)
	r.fault("exit")
	r.awaitReady(2)
	fmt.Fprintln(input, "alive")
	r.await("the helper", func() bool { return r.file("helper") == "alive\n" })
	r.stop()
}

func TestAsPID1(t *testing.T) {
	t.Parallel()
	unshare := []string{"unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"}
	if said, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("no PID namespace: %v: %s", err, said)
	}
	r := newRig(t)
	r.program = slices.Concat(unshare, r.program)
	r.launch()
	defer func() { _ = r.cmd.Process.Kill() }() // This unshare ignores SIGTERM.
	r.awaitReady(1)
	r.fault("exit")
	r.awaitReady(2)
	r.fault("stop")
	r.finish(0)
}

func TestModelOutlivesItsLogs(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"closed pipe", "unread pipe", "full disk"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			from, to, err := os.Pipe()
			r.must(err)
			defer from.Close()
			defer to.Close()
			switch name {
			case "closed pipe":
				r.must(from.Close())
			case "full disk":
				to, err = os.OpenFile("/dev/full", os.O_WRONLY, 0)
				r.must(err)
				defer to.Close()
			}
			cmd := r.command()
			cmd.Stdout, cmd.Stderr = to, to
			r.start(cmd)
			r.awaitReady(1)
			r.fault("chatter")
			r.must(cmd.Process.Signal(syscall.SIGHUP))
			r.awaitReady(1)
			r.fault("exit")
			r.awaitReady(2)
			_ = from.Close() // It spares the launcher's wait for its backlog.
			r.stop()
		})
	}
}
