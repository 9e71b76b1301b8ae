package tally

import (
	"math"
	"slices"

	"gpubooster/internal/slo"
)

// A Histogram counts samples at or below each of its edges. Its slices are
// never changed once it is built.
type Histogram struct {
	// Edges are finite and ascending.
	Edges      []float64
	Cumulative []float64
	Count      float64
	// Sum covers Summed samples: fewer than Count if a replica had no sum.
	Sum, Summed float64
}

// plus keeps the edges that both histograms have, since a count is known at no
// other. A histogram without samples has every edge.
func (h Histogram) plus(o Histogram) Histogram {
	switch {
	case h.Count == 0:
		return o
	case o.Count == 0:
		return h
	}
	sum := Histogram{Edges: h.Edges, Count: h.Count + o.Count, Sum: h.Sum + o.Sum, Summed: h.Summed + o.Summed}
	if !slices.Equal(h.Edges, o.Edges) {
		sum.Edges = slices.DeleteFunc(slices.Clone(h.Edges), func(e float64) bool { return !slices.Contains(o.Edges, e) })
	}
	sum.Cumulative = make([]float64, len(sum.Edges))
	for k, edge := range sum.Edges {
		i, _ := slices.BinarySearch(h.Edges, edge)
		j, _ := slices.BinarySearch(o.Edges, edge)
		sum.Cumulative[k] = h.Cumulative[i] + o.Cumulative[j]
	}
	return sum
}

// Mean returns the mean sample, which unlike a quantile is exact.
func (h Histogram) Mean() (float64, bool) { return h.Sum / h.Summed, h.Summed > 0 }

// A bucket holds the samples in (lower, upper].
type bucket struct {
	lower, upper float64
	// below and through count the samples up to each end.
	below, through float64
}

func (h Histogram) bucket(i int) bucket {
	b := bucket{upper: math.Inf(1), through: h.Count}
	if i > 0 {
		b.lower, b.below = h.Edges[i-1], h.Cumulative[i-1]
	}
	if i < len(h.Edges) {
		b.upper, b.through = h.Edges[i], h.Cumulative[i]
	}
	return b
}

// Quantile returns the edges of the bucket that holds quantile q, and as the
// value the point that histogram_quantile would give. h must have samples.
func (h Histogram) Quantile(q float64) slo.Estimate {
	// 0.07 × 100 is a little over 7 in floating point.
	rank := q * h.Count * (1 - 1e-12)
	i, _ := slices.BinarySearch(h.Cumulative, rank)
	b := h.bucket(i)
	if i == len(h.Edges) {
		return slo.Estimate{Value: b.lower, Lower: b.lower, Upper: b.upper}
	}
	return slo.Between(b.lower, b.lower+(b.upper-b.lower)*(q*h.Count-b.below)/(b.through-b.below), b.upper)
}

// Above returns the share of samples above limit, which is exact on an edge.
// h must have samples.
func (h Histogram) Above(limit float64) slo.Estimate {
	i, onEdge := slices.BinarySearch(h.Edges, limit)
	b := h.bucket(i)
	share := func(atOrBelow float64) float64 { return (h.Count - atOrBelow) / h.Count }
	if onEdge {
		return slo.Exactly(share(b.through))
	}
	guess := b.below + (b.through-b.below)*(limit-b.lower)/(b.upper-b.lower)
	return slo.Between(share(b.through), share(guess), share(b.below))
}

// Around returns the nearest edge on each side of limit, where there is one.
func (h Histogram) Around(limit float64) []float64 {
	i, _ := slices.BinarySearch(h.Edges, limit)
	return h.Edges[max(i-1, 0):min(i+1, len(h.Edges))]
}
