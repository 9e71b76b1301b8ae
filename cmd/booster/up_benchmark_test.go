//go:build linux

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestUpBenchmarksTheDefaultLadder(t *testing.T) {
	t.Parallel()
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, `data: {"choices":[{"delta":{"content":"a"},"finish_reason":"length"}],"usage":{"prompt_tokens":512,"completion_tokens":256}}`+"\n\ndata: [DONE]\n\n")
	}))
	defer engine.Close()
	s := &host{t: t, dir: t.TempDir()}
	cmd, said := s.start("--engine-url", engine.URL, "--benchmark")
	said(`(?s)\nc1 +20 +0 .*\nc4 +50 +0 .*\nc8 +100 +0 .*\nc16 +200 +0 `)
	if err := cmd.Process.Signal(os.Interrupt); err != nil || cmd.Wait() != nil {
		t.Error(err, cmd.ProcessState)
	}
	if runs, err := os.ReadDir(filepath.Join(s.dir, "results")); len(runs) != 4 {
		t.Error(runs, err)
	}
}
