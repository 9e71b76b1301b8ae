//go:build peers || bench

package peertest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

const (
	patience     = 3 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// Program returns the absolute path of a program that the Makefile installs,
// given its path under .cache/. A missing program fails the test, since a skip
// would let a broken installation pass.
func Program(tb testing.TB, path string) string {
	tb.Helper()
	dir, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	program, err := exec.LookPath(filepath.Join(dir, ".cache", path))
	if err != nil {
		tb.Fatalf("%v; run the tests through make, which installs it", err)
	}
	return program
}

// answers returns a check that a URL answers 200.
func answers(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := request(ctx, http.MethodGet, url, nil)
		return err
	}
}

// start runs a program under .cache/ until the test ends, and returns once ready
// succeeds. The program's output is shown if the test fails.
func start(tb testing.TB, program string, ready func(context.Context) error, args ...string) {
	tb.Helper()
	dir := tb.TempDir()
	output, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		tb.Fatal(err)
	}
	defer output.Close()

	cmd := exec.CommandContext(tb.Context(), Program(tb, program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, output, output
	if err := cmd.Start(); err != nil {
		tb.Fatal(err)
	}
	running, exited := context.WithCancelCause(context.Background())
	go func() { exited(fmt.Errorf("%s exited: %w", program, cmd.Wait())) }()
	tb.Cleanup(func() {
		<-running.Done()
		if text, err := os.ReadFile(output.Name()); err == nil && tb.Failed() {
			tb.Logf("output of %s:\n%s", program, text)
		}
	})

	if err := poll(running, ready); err != nil {
		tb.Fatalf("%s did not become ready: %v", program, err)
	}
}

// poll calls try until it succeeds, ctx ends or patience runs out.
func poll(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w; last attempt: %w", context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}

// request returns the body of a 2xx answer, or an error that quotes any other.
func request(ctx context.Context, method, url string, body io.Reader) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, answer)
	}
	return answer, err
}
