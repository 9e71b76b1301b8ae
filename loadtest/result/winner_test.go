package result

import (
	"strings"
	"testing"

	"gpubooster/internal/slo"
)

// publishedRun is like a row of a benchmark's table, which counts no failures.
func publishedRun(name, gpu string, tpot, perGPU float64) *Run {
	return &Run{
		Name: name, Scenario: Scenario{Model: "m", GPU: gpu}, PerGPU: ByTokens{Total: &perGPU},
		TTFT: &Latency{Percentiles: map[float64]float64{95: 10 * tpot}},
		TPOT: &Latency{Percentiles: map[float64]float64{50: tpot}},
	}
}

func TestTheHeadlineNamesTheWinner(t *testing.T) {
	rep := NewReport([]*Run{
		publishedRun("old light", "old", 0.01, 100), publishedRun("old heavy", "old", 0.04, 900),
		publishedRun("new light", "new", 0.005, 120), publishedRun("new busy", "new", 0.015, 150), publishedRun("new heavy", "new", 0.03, 600),
	}, func(string) []slo.Objective { return slo.Defaults() })
	for speed, want := range map[float64]string{
		0:   "is new busy, with 150 tokens/s per GPU: 50% more than old light. 3 of 5 runs met",
		20:  "is old heavy, with 900 tokens/s per GPU: 50% more than new heavy.",
		150: "is new light, with 120 tokens/s per GPU.",
		500: "No workload",
	} {
		if rep.LeastPerUser = speed; !strings.Contains(rep.Document().Headline.Text, want) {
			t.Errorf("at %g: %s", speed, rep.Document().Headline.Text)
		}
	}
}

func TestASetupKeepsItsColour(t *testing.T) {
	var runs []*Run
	for model, gpus := range [][]string{{"a", "b"}, {"c", "b"}, {"c", "a"}} {
		for _, gpu := range gpus {
			r := publishedRun(gpu, gpu, 0.01, 1)
			r.Scenario.Model = strings.Repeat("m", model+1)
			runs = append(runs, r)
		}
	}
	comparisons, _ := compare(runs)
	if c := coloursOf(comparisons); c["a"] == c["b"] || c["b"] == c["c"] || c["a"] == c["c"] {
		t.Errorf("setups that share a chart share a colour: %v", c)
	}
}
