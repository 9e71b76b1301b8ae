//go:build bench

package tune

import (
	"math"
	"testing"

	"gpubooster/internal/engine"
	"gpubooster/internal/perfmodel"
)

// standInSeconds is the step of the stand-in worker in internal/peertest/vllm, on one GPU and without its noise.
// Its padding and its knee are outside the family of costs that the search fits.
func standInSeconds(w perfmodel.Work) float64 {
	const parameters, layers, hidden, bytesPerSecond, flops, knee = 6.98e9, 32, 4096, 2.3e12, 5.2e14, 2.6
	tokens, launching := float64(w.Prefill+w.Decoding), 2.2e-4
	switch {
	case tokens > 512:
	case tokens > 256:
		tokens, launching = 16*math.Ceil(tokens/16), 2.5e-5
	default:
		tokens, launching = 8*math.Ceil(tokens/8), 2.5e-5
	}
	linear := math.Pow(math.Pow(2*parameters/bytesPerSecond, knee)+math.Pow(2*parameters*tokens/flops, knee), 1/knee)
	attention := float64(w.Context)*standInKVBytes/bytesPerSecond + 4*layers*hidden*float64(w.Attended)/(0.6*flops)
	return linear + attention + layers*launching + 1.2e-5*float64(w.Decoding) + float64(w.Loaded)*standInKVBytes/2.4e10
}

const standInKVBytes = 128 << 10

func workloads() map[string]VirtualBench {
	standIn := func(prompt, output, ttft, itl float64) VirtualBench {
		b := benchOf(prompt, output, within(ttft, itl))
		b.Costs, b.Server.KVBlocks, b.Hardware.KVBytesPerToken = perfmodel.Costs{Formula: standInSeconds, Frontend: 0.005}, 29_000, standInKVBytes
		return b
	}
	shared := standIn(6000, 100, 0.5, 0.05)
	shared.Traffic.Reuse, shared.Traffic.WorkingSet = 0.9, 120*5400
	tight := standIn(3000, 1000, 2, 0.05)
	tight.Server.KVBlocks, tight.Server.MemoryShare = 3500, 0.3
	return map[string]VirtualBench{
		"chat": standIn(800, 250, 0.2, 0.025), "long documents": standIn(12000, 200, 3, 0.05),
		"shared prefixes": shared, "long replies": standIn(200, 1500, 0.2, 0.025), "KV-bound": tight,
	}
}

// gridOf returns every scheduling setting, with the most of each resource.
func gridOf(b VirtualBench) [][]engine.Change {
	space := optionsOf(b).Space
	var most []engine.Change
	for _, k := range space.resources(Description{Server: b.Server, Hardware: b.Hardware}, b.Traffic) {
		most = with(most, k[len(k)-1])
	}
	return combinations(most, space.scheduling(b.Traffic))
}

// widest returns the true best rate of the grid.
func widest(t *testing.T, b VirtualBench) (best float64, changes []engine.Change) {
	for _, tried := range gridOf(b) {
		server, _ := b.Start(t.Context(), "", tried)
		if got, _ := server.Measure(t.Context(), Load{Rate: max(best*1.005, 0.01), Requests: 3000, Warmup: 500, Seed: 99}); !got.Met {
			continue
		}
		if rate := trueRate(t, b, tried); rate > best {
			best, changes = rate, tried
		}
	}
	return best, changes
}

func TestSpeedOfTheSearchInStarts(t *testing.T) {
	for name, b := range workloads() {
		t.Run(name, func(t *testing.T) {
			r := tuned(t, b, optionsOf(b))
			best, changes := widest(t, b)
			found, start := trueRate(t, b, r.Best.Changes), trueRate(t, b, nil)
			t.Logf("%d starts reach %.1f%% of the best, %+.0f%% over the defaults; %.0f%% of the true rate is claimed\n\t%s\n\t%s",
				len(r.Trials), 100*found/best, 100*(found/start-1), 100*r.Best.Rate/found, describe(r.Best.Changes), describe(changes))
			for _, trial := range r.Trials {
				t.Logf("%s has %.1f%% of the best: %s", trial.Name, 100*trueRate(t, b, trial.Changes)/best, describe(trial.Changes))
			}
			t.Run("TPE", func(t *testing.T) {
				t.Logf("the grid has %d points, and TPE takes a median of %d starts to 95%%", len(gridOf(b)), medianStartsOfTPE(t, b, 0.95*best))
			})
			if found < 0.95*best || r.Best.Rate > found {
				t.Fail()
			}
		})
	}
}

func TestSpeedOfTuningWhatIsTuned(t *testing.T) {
	b := workloads()["chat"]
	_, changes := widest(t, b)
	for _, c := range changes {
		b.Server, _ = b.Server.With(c, b.Hardware)
	}
	var claims int
	for seed := range uint64(20) {
		b.Traffic.Seed = seed
		if r := tuned(t, b, optionsOf(b)); r.Best != r.Baseline {
			claims++
		}
	}
	if t.Logf("%d of 20 searches claim a gain", claims); claims > 1 {
		t.Fail()
	}
}
