//go:build bench

package tune

import (
	"testing"

	"gpubooster/internal/engine"
)

func workloads() map[string]VirtualBench {
	shared := benchOf(6000, 100, within(1, 0.05))
	shared.Traffic.Reuse, shared.Traffic.WorkingSet = 0.9, 60*5400
	tight := benchOf(3000, 1000, within(2, 0.06))
	tight.Server.KVBlocks = 3000
	return map[string]VirtualBench{
		"chat": benchOf(800, 250, within(0.5, 0.05)), "long documents": benchOf(12000, 200, within(8, 0.08)),
		"shared prefixes": shared, "long replies": benchOf(200, 1500, within(0.3, 0.04)), "KV-bound": tight,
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
		if got, _ := server.Measure(t.Context(), Load{Rate: max(best*1.005, 0.01), Requests: 3000, Seed: 99}); !got.Met {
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
		r := tuned(t, b, optionsOf(b))
		best, changes := widest(t, b)
		found, start := trueRate(t, b, r.Best.Changes), trueRate(t, b, nil)
		t.Logf("%s: %d starts reach %.1f%% of the best, %+.0f%% over the defaults; %.0f%% of the true rate is claimed\n\t%s\n\t%s",
			name, len(r.Trials), 100*found/best, 100*(found/start-1), 100*r.Best.Rate/found, describe(r.Best.Changes), describe(changes))
		t.Logf("\tthe grid has %d points, and TPE takes a median of %d starts to 95%%", len(gridOf(b)), medianStartsOfTPE(t, b, 0.95*best))
		if found < 0.95*best || r.Best.Rate > found {
			t.Fail()
		}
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
