// Package embeddedtest gives a test a Prometheus API over a history of its own
// making, with no program to install.
package embeddedtest

import (
	"errors"
	"testing"

	"gpubooster/internal/embedded"
)

// Serve returns the base URL of a loopback server that holds what write records.
// The server stops when the test ends.
func Serve(tb testing.TB, write func(*embedded.History) error) string {
	tb.Helper()
	return ServeDir(tb, Blocks(tb, write))
}

// Blocks returns a temporary folder of TSDB blocks that hold what write records.
func Blocks(tb testing.TB, write func(*embedded.History) error) string {
	tb.Helper()
	dir := tb.TempDir()
	history := embedded.NewHistory(dir)
	if err := errors.Join(write(history), history.Close()); err != nil {
		tb.Fatalf("write history: %v", err)
	}
	return dir
}

// ServeDir returns the base URL of a loopback server on the data folder dir. The
// server keeps blocks of any age, and stops when the test ends.
func ServeDir(tb testing.TB, dir string) string {
	tb.Helper()
	return Start(tb, embedded.Options{DataDir: dir}).URL()
}

// Start returns a server that is closed when the test ends.
func Start(tb testing.TB, opts embedded.Options) *embedded.Server {
	tb.Helper()
	server, err := embedded.Start(tb.Context(), opts)
	if err != nil {
		tb.Fatalf("start the embedded Prometheus: %v", err)
	}
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Errorf("stop the embedded Prometheus: %v", err)
		}
	})
	return server
}
