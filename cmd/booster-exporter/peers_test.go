//go:build peers && unix

package main

import (
	"os/exec"
	"strings"
	"testing"

	"gpubooster/internal/peertest"
)

func TestPeerPromtoolChecksThePage(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), peertest.Program(t, "bin/promtool"), "check", "metrics")
	cmd.Stdin = strings.NewReader(fullPage(t))
	if said, err := cmd.CombinedOutput(); err != nil || len(said) > 0 {
		t.Errorf("promtool: %v\n%s", err, said)
	}
}
