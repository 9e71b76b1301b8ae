//go:build bench && vllm && peers && linux

package main

import (
	"testing"
	"time"
)

// TestVLLMSoak has longer pauses between its faults, since vLLM takes most of a minute to start.
func TestVLLMSoak(t *testing.T) {
	t.Setenv("STAND_IN_SPEED", "4")
	tap, args := soakFlags(t)
	s := startReal(t, currentVLLM, args...)
	soak{host: s.host, cmd: s.cmd, said: s.said, tap: tap, model: "tiny", pause: 4 * time.Minute, victim: s.latestCore}.run()
}
