//go:build bench

package gpus_test

import (
	"runtime"
	"testing"
	"time"

	"gpubooster/internal/gpu/nvml/nvmltest"
)

// TestSpeedPoll logs our own share of a poll: the stand-in answers at once.
func TestSpeedPoll(t *testing.T) {
	standIn(t, nvmltest.Options{}, func(r *rig, _ string) {
		const polls = 20
		r.pollTwice()
		var took time.Duration
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range polls {
			time.Sleep(110 * time.Millisecond) // so that each takes a GPM sample
			start := time.Now()
			r.poll("")
			took += time.Since(start)
		}
		runtime.ReadMemStats(&after)
		t.Logf("a poll of 8 GPUs with %d series each takes %v and allocates %d KiB",
			len(r.series(0)), took/polls, (after.TotalAlloc-before.TotalAlloc)/polls>>10)
	})
}
