package projection

import (
	"math"
	"testing"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/trace"
)

// Ten prompts of 72 tokens come round five times, and the GPU holds under half of them.
func TestASecondTierHitsOnceItHoldsTheCycle(t *testing.T) {
	cycle := &trace.Trace{BlockTokens: 32}
	for i := range 50 {
		cycle.Requests = append(cycle.Requests, trace.Request{At: time.Duration(i) * time.Second, InputTokens: 72, OutputTokens: 30, Blocks: []int64{int64(i % 10), 1, 2}})
	}
	runs := []*result.Run{measured(4), measured(16), measured(32)}
	for _, r := range runs {
		r.Scenario.GPUs = 2
	}
	q := TierQuestion{Traffic: Replay(cycle), Tokens: []int64{0, 320, 640}, GPUHourPrice: 3.6,
		Objectives: config.Default().ForLoadTest}
	if _, err := ProjectTiers(runs, q); err == nil {
		t.Error("a tier was judged behind a cache of unknown size")
	}
	q.Changes = []engine.Change{{Setting: "--num-gpu-blocks-override", Proposed: "24"}}
	tiers, err := ProjectTiers(runs, q)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []float64{0, 0, 0.8 * 64 / 72} {
		got := tiers.Sizes[i]
		if math.Abs(got.HitRatio.Value-want) > 1e-9 || got.Cost == nil || math.Abs(got.Cost.Value*got.FullLoadRate.Value-2000) > 1e-6 {
			t.Errorf("%+v, want a hit ratio of %g; %q", got, want, tiers.Warnings)
		}
	}
	if none, enough := tiers.Sizes[0], tiers.Sizes[2]; enough.TTFTMean.Value >= none.TTFTMean.Value {
		t.Errorf("TTFT goes from %v to %v", none.TTFTMean, enough.TTFTMean)
	}
}
