package tally

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestBoundsHoldTheTruthOfAnyReplicas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sum Histogram
		var samples []float64
		for range rapid.IntRange(1, 4).Draw(t, "replicas") {
			h := Histogram{}
			for _, e := range rapid.SliceOfDistinct(rapid.IntRange(1, 9), rapid.ID).Draw(t, "edges") {
				h.Edges = append(h.Edges, float64(e))
			}
			slices.Sort(h.Edges)
			h.Cumulative = make([]float64, len(h.Edges))
			for _, half := range rapid.SliceOfN(rapid.IntRange(1, 22), 1, 40).Draw(t, "samples") {
				v := float64(half) / 2
				samples, h.Count = append(samples, v), h.Count+1
				for i, e := range h.Edges {
					if v <= e {
						h.Cumulative[i]++
					}
				}
			}
			sum = sum.plus(h)
		}
		slices.Sort(samples)

		percent := rapid.IntRange(1, 99).Draw(t, "percent")
		truth := samples[(percent*len(samples)+99)/100-1]
		if e := sum.Quantile(float64(percent) / 100); truth <= e.Lower || truth > e.Upper || e.Value < e.Lower || e.Value > e.Upper {
			t.Fatalf("p%d is %g, got %v", percent, truth, e)
		}
		limit := float64(rapid.IntRange(1, 22).Draw(t, "limit")) / 2
		above := float64(len(slices.DeleteFunc(slices.Clone(samples), func(v float64) bool { return v <= limit }))) / float64(len(samples))
		if e := sum.Above(limit); above < e.Lower || above > e.Upper || slices.Contains(sum.Edges, limit) && !e.IsExact() {
			t.Fatalf("%g are above %g, got %v", above, limit, e)
		}
	})
}
