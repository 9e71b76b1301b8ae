//go:build linux

package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/sim"
)

// TestMain lets the test binary stand in for the launcher and for an engine.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) > 1 && os.Args[1] == "run":
		os.Exit(run())
	case len(os.Args) > 1 && os.Args[1] == "engine":
		log.Fatal(fakeEngine(os.Args[2], os.Args[3]))
	case len(os.Args) > 1 && os.Args[1] == "cache":
		log.Fatal(http.ListenAndServe(os.Args[2], http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	}
	os.Exit(m.Run())
}

// Files by which a test and its engines talk.
const (
	// aliveFile is locked for as long as any process of an engine lives.
	aliveFile = "alive"
	// startsFile has a line for each start: its pid, or "overlap".
	startsFile = "starts"
	// holdFile keeps an engine from listening.
	holdFile = "hold"
)

// workers are the ways in which a process can try to outlive its parent.
var workers = []struct {
	script     string
	ownSession bool
}{
	{`sleep 900 &`, false},
	{`trap "" TERM; env -i sleep 900 &`, false},
	{`trap "" TERM; sleep 900 &`, true},
	{`env -i sleep 900 &`, true},
}

func lockAlive(dir string) (*os.File, error) {
	alive, err := os.OpenFile(filepath.Join(dir, aliveFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	return alive, syscall.Flock(int(alive.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
}

// fakeEngine serves the simulator, with workers and with routes that cause faults.
func fakeEngine(address, dir string) error {
	starts, err := os.OpenFile(filepath.Join(dir, startsFile), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	alive, err := lockAlive(dir)
	if err != nil {
		fmt.Fprintln(starts, "overlap")
		return err
	}
	defer alive.Close()
	for _, w := range workers {
		cmd := exec.Command("sh", "-c", w.script)
		cmd.Stdout, cmd.ExtraFiles, cmd.SysProcAttr = os.Stdout, []*os.File{alive}, &syscall.SysProcAttr{Setsid: w.ownSession}
		if err := cmd.Run(); err != nil {
			return err
		}
	}
	fmt.Println("engine: out, with the key", os.Getenv("VLLM_API_KEY"))
	fmt.Fprintln(os.Stderr, "engine: Starting to load model")
	fmt.Fprintln(starts, os.Getpid())
	for exists(filepath.Join(dir, holdFile)) {
		time.Sleep(10 * time.Millisecond)
	}

	config := sim.DefaultServerConfig()
	config.APIKey, config.NumGPUBlocksOverride = os.Getenv("VLLM_API_KEY"), 4096
	engine, err := sim.NewServer(config)
	if err != nil {
		return err
	}
	var hung atomic.Bool
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if hung.Load() && strings.HasSuffix(r.URL.Path, "/completions") {
			select {}
		}
		engine.ServeHTTP(w, r)
	})
	for name, fault := range map[string]func(){
		"hang":    func() { hung.Store(true) },
		"exit":    func() { os.Exit(0) },
		"deafen":  func() { signal.Ignore(syscall.SIGTERM) },
		"chatter": func() { fmt.Print(strings.Repeat(strings.Repeat("x", 1023)+"\n", 8<<10)) },
		"stop":    func() { _ = syscall.Kill(os.Getppid(), syscall.SIGTERM) },
	} {
		mux.HandleFunc("/fault/"+name, func(http.ResponseWriter, *http.Request) { fault() })
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return http.Serve(listener, mux)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
