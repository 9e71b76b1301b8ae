//go:build bench

package perfmodel

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"
)

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// TestSpeed serves requests of 1,000 tokens in and 280 out on average, at about the costs of an 8B model on an H100.
func TestSpeed(t *testing.T) {
	const count, goal = 50_000, 50_000
	for _, tc := range []struct {
		name                             string
		engines, prefillEngines, streams int
		rate                             float64
	}{
		{name: "1 request/s", engines: 1, rate: 1},
		{name: "20 requests/s", engines: 1, rate: 20},
		{name: "overload", engines: 1, rate: 100},
		{name: "256 streams", engines: 1, streams: 256, rate: 1000},
		{name: "8 engines at 160 requests/s", engines: 8, rate: 160},
		{name: "4 prefill and 4 decode engines at 120 requests/s", engines: 4, prefillEngines: 4, rate: 120},
	} {
		f := Fleet{
			MaxSequences: 256, MaxBatchedTokens: 8192, BlockSize: 16, KVBlocks: 28_000, PrefixCaching: true,
			Costs:   Costs{Step: 6e-3, Token: 20e-6, Context: 40e-9, Batch: 1e-4, BatchPower: 0.5, Frontend: 5e-3},
			Engines: tc.engines, PrefillEngines: tc.prefillEngines, Transfer: 5e-6,
		}
		requests, rng := poisson(count, tc.rate, 1000, 280), rand.New(rand.NewPCG(3, 4))
		for i := range requests {
			requests[i].PromptTokens += rng.IntN(1001) - 500
			requests[i].OutputTokens += rng.IntN(281) - 140
		}
		before := cpuTime(t)
		Run(f, Load{Requests: requests, Streams: tc.streams})
		speed := count / (cpuTime(t) - before).Seconds()
		if t.Logf("%s: %.0f requests a CPU-second", tc.name, speed); speed < goal {
			t.Errorf("%s is below the goal of %d", tc.name, goal)
		}
	}
}
