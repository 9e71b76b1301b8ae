package figure

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// histogramOf counts samples in buckets with edges drawn from 1 to 9.
func histogramOf(t *rapid.T, samples []float64) tally.Tally {
	h := tally.Histogram{Count: float64(len(samples))}
	for _, edge := range slices.Sorted(slices.Values(rapid.SliceOfDistinct(rapid.IntRange(1, 9), rapid.ID).Draw(t, "edges"))) {
		h.Edges, h.Cumulative = append(h.Edges, float64(edge)), append(h.Cumulative, h.Count-countOver(samples, float64(edge)))
	}
	return tally.Tally{Histograms: map[*catalog.Signal]tally.Histogram{catalog.TTFT: h}}
}

func countOver(samples []float64, limit float64) float64 {
	return float64(len(slices.DeleteFunc(slices.Clone(samples), func(v float64) bool { return v <= limit })))
}

var halves = rapid.Map(rapid.IntRange(1, 22), func(n int) float64 { return float64(n) / 2 })

func requireBoundsHold(t *rapid.T, sum tally.Tally, samples []float64) {
	slices.Sort(samples)
	percent := rapid.IntRange(1, 99).Draw(t, "percent")
	f, truth := Percentile(catalog.TTFT, float64(percent)), samples[(percent*len(samples)+99)/100-1]
	if e, err := f.OfTally(&sum); err != nil || truth < e.Lower || truth > e.Upper || e.Value < e.Lower || e.Value > e.Upper {
		t.Fatalf("p%d is %g, got %v, %v", percent, truth, e, err)
	}
	limit := halves.Draw(t, "limit")
	if late, e := countOver(samples, limit), f.Events(&sum, limit); late < e.Bad.Lower || late > e.Bad.Upper || e.All != float64(len(samples)) {
		t.Fatalf("%g are above %g, got %v", late, limit, e)
	}
}

func TestBoundsHoldTheTruthOfAnyReplicas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sum tally.Tally
		var samples []float64
		for range rapid.IntRange(1, 4).Draw(t, "replicas") {
			own := rapid.SliceOfN(halves, 1, 40).Draw(t, "samples")
			sum.Add(histogramOf(t, own))
			samples = append(samples, own...)
		}
		requireBoundsHold(t, sum, samples)
		for _, edge := range sum.Histograms[catalog.TTFT].Edges {
			if e := Percentile(catalog.TTFT, 50).Events(&sum, edge); !e.Bad.IsExact() {
				t.Fatalf("on the edge %g: %v", edge, e)
			}
		}
	})
}

func TestBoundsHoldTheSumOfTwoPoolsHoweverTheirSamplesPairUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SliceOfN(halves, 1, 40).Draw(t, "prefill")
		second := rapid.SliceOfN(halves, len(first), len(first)).Draw(t, "decode")
		whole := slices.Clone(first)
		for i := range whole {
			whole[i] += second[i]
		}
		requireBoundsHold(t, JoinPools([]tally.Tally{histogramOf(t, first)}, []tally.Tally{histogramOf(t, second)}, catalog.VLLM)[0], whole)
	})
}
