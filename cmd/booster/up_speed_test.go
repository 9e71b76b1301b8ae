//go:build bench && linux

package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gpubooster/internal/peertest"
)

func TestSpeedUpBenchmarksLlamaServer(t *testing.T) {
	// The later flags win: a slot must hold the default prompt and reply.
	s := newHost(t, fmt.Sprintf("exec %q %s --port $PORT --parallel 4",
		peertest.Program(t, peertest.LlamaProgram), strings.Join(peertest.LlamaArguments(t, peertest.FreeAddress(t)), " ")))
	cmd, said := s.start("--benchmark")
	said(`(?s)\nc1 +10 +0 .*\nc16 +200 +0 `)
	if err := cmd.Process.Signal(os.Interrupt); err != nil || cmd.Wait() != nil {
		t.Error(err, cmd.ProcessState)
	}
}
