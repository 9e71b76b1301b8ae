package tune

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/perfmodel"
	"gpubooster/internal/slo"
)

// The bench runs the scheduler that the search fits, so these tests prove the search and not the model.

func within(ttft, itl float64) []slo.Objective {
	return []slo.Objective{
		{Figure: figure.Percentile(catalog.TTFT, 95), Comparison: slo.AtMost, Target: ttft},
		{Figure: figure.Percentile(catalog.ITL, 95), Comparison: slo.AtMost, Target: itl},
	}
}

// benchOf returns a dense model of 32 billion parameters on one GPU, at vLLM's defaults.
func benchOf(prompt, output float64, objectives []slo.Objective) VirtualBench {
	server := forecast.NewServer()
	server.TensorParallel, server.MemoryShare, server.KVBlocks = 1, 0.92, 10_000
	return VirtualBench{
		Server: server, Objectives: objectives, Hardware: forecast.Hardware{KVBytesPerToken: 256 << 10, MemoryBytes: 80 << 30},
		Costs:   perfmodel.Costs{Step: 0.015, PrefillStep: 0.004, Token: 9e-5, Attention: 2e-9, Batch: 5e-4, BatchPower: 0.6, Context: 1e-7, Load: 1e-5, Frontend: 0.005},
		Traffic: forecast.Traffic{Prompt: forecast.Lengths{Mean: prompt, Spread: 0.5}, Output: forecast.Lengths{Mean: output, Spread: 0.4}},
	}
}

func optionsOf(b VirtualBench) Options {
	return Options{
		Objectives: b.Objectives, Reuse: b.Traffic.Reuse, MaxStarts: 5, LeastSeconds: 60,
		Prefixes: int(math.Round(b.Traffic.WorkingSet / max(b.Traffic.Reuse*b.Traffic.Prompt.Mean, 1))),
		Space:    Space{TierGiB: 256}, Logger: slog.New(slog.DiscardHandler),
	}
}

func tuned(t *testing.T, b Bench, opts Options, earlier ...*Trial) *Result {
	t.Helper()
	r, err := Search(t.Context(), b, opts, earlier)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// trueRate bisects on long runs, whose arrivals no search has seen.
func trueRate(t *testing.T, b VirtualBench, changes []engine.Change) float64 {
	server, err := b.Start(t.Context(), "", changes)
	if err != nil {
		return 0
	}
	low, high := 0.05, 100.0
	for high > 1.01*low {
		rate := math.Sqrt(low * high)
		if got, _ := server.Measure(t.Context(), Load{Rate: rate, Requests: 3000, Warmup: 500, Seed: 99}); got.Met {
			low = rate
		} else {
			high = rate
		}
	}
	return low
}

func badStart() VirtualBench {
	b := benchOf(2048, 128, within(0.5, 0.05))
	b.Server.MaxSequences, b.Server.MemoryShare, b.Server.KVBlocks, b.Server.PrefixCaching = 4, 0.5, 1400, false
	b.Traffic.Reuse, b.Traffic.WorkingSet = 0.8, 4*0.8*2048
	return b
}

func TestABadStartIsMended(t *testing.T) {
	t.Parallel()
	b := badStart()
	opts := optionsOf(b)
	opts.Rate = 3
	r := tuned(t, b, opts)
	if truth := trueRate(t, b, r.Best.Changes); r.Replicas != 1 || r.Baseline.Rate >= opts.Rate || r.Best.Rate > truth {
		t.Errorf("%s is claimed to serve %g on each of %d replicas, and serves %g", describe(r.Best.Changes), r.Best.Rate, r.Replicas, truth)
	}
}

func TestPinnedSettingsStay(t *testing.T) {
	t.Parallel()
	b := badStart()
	opts := optionsOf(b)
	opts.Space.Pinned, opts.MaxStarts = []string{"--max-num-seqs"}, 2
	r := tuned(t, b, opts)
	if len(r.Trials) != 2 || r.Trials[1].Server.MaxSequences != 4 {
		t.Errorf("%d trials, the last with %s", len(r.Trials), describe(r.Trials[len(r.Trials)-1].Changes))
	}
}

// A fragileBench cannot start with a setting.
type fragileBench struct {
	VirtualBench
	setting string
}

func (b fragileBench) Start(ctx context.Context, name string, changes []engine.Change) (Server, error) {
	if slices.ContainsFunc(changes, func(c engine.Change) bool { return c.Setting == b.setting }) {
		return nil, &StartError{"out of memory"}
	}
	return b.VirtualBench.Start(ctx, name, changes)
}

func TestTheSearchGoesOnAfterACrashAndAfterABreak(t *testing.T) {
	t.Parallel()
	b := fragileBench{badStart(), "--gpu-memory-utilization"}
	b.Server.KVBlocks = 600
	opts := optionsOf(b.VirtualBench)
	opts.MaxStarts = 2
	first := tuned(t, b, opts)
	if first.Trials[1].Failure == "" || first.Best != first.Baseline {
		t.Fatalf("the second trial had %s", describe(first.Trials[1].Changes))
	}
	opts.MaxStarts = 5
	if r := tuned(t, b, opts, first.Trials...); r.Gain == nil || r.Gain.Lower < 1 || r.Baseline != first.Baseline {
		t.Errorf("the gain is %v after %d trials", r.Gain, len(r.Trials))
	}
}

func TestTheLowestLatencyHoldsInALongRun(t *testing.T) {
	t.Parallel()
	b := badStart()
	opts := optionsOf(b)
	opts.Rate, opts.WantsLatency, opts.MaxStarts = 1, true, 2
	r := tuned(t, b, opts)
	seconds := func(changes []engine.Change) float64 {
		server, _ := b.Start(t.Context(), "", changes)
		got, _ := server.Measure(t.Context(), Load{Rate: 1, Requests: 3000, Seed: 99})
		return got.Seen[requestTime]
	}
	if cut := 1 - seconds(r.Best.Changes)/seconds(nil); r.LatencyCut == nil || cut < r.LatencyCut.Lower || cut > r.LatencyCut.Upper {
		t.Errorf("%s cuts the latency by %g, and %v is claimed", describe(r.Best.Changes), cut, r.LatencyCut)
	}
}

func TestATargetThatNoRequestMeetsIsNamed(t *testing.T) {
	b := benchOf(8000, 10, within(0.2, 0.05))
	opts := optionsOf(b)
	opts.MaxStarts = 1
	warnings := strings.Join(tuned(t, b, opts).Document().Warnings, " ")
	if !strings.Contains(warnings, "TTFT p95 was ") || !strings.Contains(warnings, "(target ≤ 200 ms)") {
		t.Errorf("the warnings are %q", warnings)
	}
}
