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
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gpubooster/launcher"
)

const apiKey = "sk-not-for-any-log"

// A rig is an engine's address and folder, and the launcher that was last started on them.
type rig struct {
	*testing.T
	dir, address string
	// program and engine begin the command lines of the launcher and of the engine.
	program, engine []string

	cmd    *exec.Cmd
	exited chan struct{}
	url    string
}

var rigs atomic.Uint32

func newRig(t *testing.T) *rig {
	t.Helper()
	// An address of its own keeps the port from other tests while the engine is down.
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.%d.%d:0", 1+os.Getpid()%250, 1+rigs.Add(1)%250))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	r := &rig{T: t, dir: t.TempDir(), address: listener.Addr().String(), program: os.Args[:1]}
	r.engine = []string{os.Args[0], "engine", r.address, r.dir}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the launcher's log:\n%s", r.file("stderr"))
		}
	})
	return r
}

func (r *rig) command(flags ...string) *exec.Cmd {
	args := slices.Concat(r.program, []string{"run", "--web.listen-address=127.0.0.1:0", "--state-dir", r.dir, "--restart-delay=1ms", "--stop-timeout=100ms"}, flags)
	if r.engine != nil {
		args = slices.Concat(args, []string{"--engine-url", r.address, "--"}, r.engine)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = r.dir, append(os.Environ(), "VLLM_API_KEY="+apiKey)
	return cmd
}

func (r *rig) launch(flags ...string) {
	r.Helper()
	r.start(r.command(flags...))
}

// start returns once the launcher has claimed the engine.
func (r *rig) start(cmd *exec.Cmd) {
	r.Helper()
	for name, stream := range map[string]*io.Writer{"stdout": &cmd.Stdout, "stderr": &cmd.Stderr} {
		if *stream == nil {
			file, err := os.OpenFile(filepath.Join(r.dir, name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
			r.must(err)
			defer file.Close()
			*stream = file
		}
	}
	r.must(cmd.Start())
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	r.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		<-exited
	})
	r.cmd, r.exited = cmd, exited
	r.await("the claim", func() bool {
		owner, found := r.owner()
		r.url = owner.URL
		return found
	})
}

func (r *rig) owner() (launcher.Owner, bool) {
	r.Helper()
	owner, found, err := (&launcher.SupervisionFlags{StateDir: r.dir}).FindOwner(r.Context(), strings.Replace(r.address, "127.0.0.1:", "localhost:", 1))
	r.must(err)
	return owner, found
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		select {
		case <-r.exited:
			r.Fatalf("the launcher exited before %s", what)
		default:
		}
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

func (r *rig) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(r.dir, name))
	return string(text)
}

func get(url string) string {
	resp, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return string(text)
}

func (r *rig) state() string { return strings.TrimSpace(get(r.url + "/-/ready")) }

func (r *rig) fault(name string) { get("http://" + r.address + "/fault/" + name) }

// metric returns the first value on a page whose line starts so and holds a text, or -1.
func metric(url, name, holding string) float64 {
	for line := range strings.Lines(get(url + "/metrics")) {
		if strings.HasPrefix(line, name) && strings.Contains(line, holding) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			return value
		}
	}
	return -1
}

func (r *rig) restarts(cause string) int {
	return int(metric(r.url, "booster_launcher_restarts_total", `"`+cause+`"`))
}

// awaitStart returns the pid of the nth engine, which must be the last so far.
func (r *rig) awaitStart(n int) int {
	r.Helper()
	var starts []string
	r.await(fmt.Sprint("start ", n), func() bool {
		starts = strings.Fields(r.file(startsFile))
		return len(starts) >= n
	})
	pid, err := strconv.Atoi(starts[n-1])
	if err != nil || len(starts) > n {
		r.Fatalf("the starts are %v, want %d that do not overlap", starts, n)
	}
	return pid
}

func (r *rig) awaitReady(n int) int {
	r.Helper()
	r.awaitStart(n)
	r.await("readiness", func() bool { return r.state() == "ready" })
	return r.awaitStart(n)
}

// finish waits for the launcher's exit, and checks that it left no process.
func (r *rig) finish(status int) {
	r.Helper()
	<-r.exited
	if got := r.cmd.ProcessState.ExitCode(); got != status {
		r.Errorf("the launcher %v, want status %d", r.cmd.ProcessState, status)
	}
	if alive, err := lockAlive(r.dir); err != nil {
		r.Errorf("a process of the engine is left: %v", err)
	} else {
		r.must(alive.Close())
	}
	if _, found := r.owner(); found {
		r.Error("the engine still has an owner")
	}
}

func (r *rig) stop() {
	r.Helper()
	r.must(r.cmd.Process.Signal(syscall.SIGTERM))
	r.finish(0)
}
