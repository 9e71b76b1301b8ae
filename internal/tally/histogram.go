package tally

import (
	"math"
	"slices"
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

// plus keeps the edges at which both histograms have a known count.
func (h Histogram) plus(o Histogram) Histogram {
	switch {
	case h.Count == 0:
		return o
	case o.Count == 0:
		return h
	}
	sum := Histogram{Edges: h.Edges, Count: h.Count + o.Count, Sum: h.Sum + o.Sum, Summed: h.Summed + o.Summed}
	if slices.Equal(h.Edges, o.Edges) {
		sum.Cumulative = make([]float64, len(h.Edges))
		for i := range h.Edges {
			sum.Cumulative[i] = h.Cumulative[i] + o.Cumulative[i]
		}
		return sum
	}
	sum.Edges = nil
	for _, edge := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(h.Edges, o.Edges)))) {
		ours, oursAtMost := h.Through(edge)
		theirs, theirsAtMost := o.Through(edge)
		if ours == oursAtMost && theirs == theirsAtMost {
			sum.Edges, sum.Cumulative = append(sum.Edges, edge), append(sum.Cumulative, ours+theirs)
		}
	}
	return sum
}

// Mean returns the mean sample, which unlike a quantile is exact.
func (h Histogram) Mean() (float64, bool) { return h.Sum / h.Summed, h.Summed > 0 }

// A Bucket holds the samples above Lower and up to Upper, which is +Inf for the last.
type Bucket struct {
	Lower, Upper float64
	// Below and Through count the samples up to each end.
	Below, Through float64
}

func (h Histogram) bucket(i int) Bucket {
	b := Bucket{Upper: math.Inf(1), Through: h.Count}
	if i > 0 {
		b.Lower, b.Below = h.Edges[i-1], h.Cumulative[i-1]
	}
	if i < len(h.Edges) {
		b.Upper, b.Through = h.Edges[i], h.Cumulative[i]
	}
	return b
}

// BucketOfRank returns the bucket of the nth smallest sample.
func (h Histogram) BucketOfRank(n float64) Bucket {
	// 0.07 × 100 is a little over 7 in floating point.
	i, _ := slices.BinarySearch(h.Cumulative, n*(1-1e-12))
	return h.bucket(i)
}

// BucketOf returns the bucket in which a sample would be counted.
func (h Histogram) BucketOf(sample float64) Bucket {
	i, _ := slices.BinarySearch(h.Edges, sample)
	return h.bucket(i)
}

// Through bounds the number of samples at or below limit. The bounds meet on an edge.
func (h Histogram) Through(limit float64) (atLeast, atMost float64) {
	b := h.BucketOf(limit)
	if b.Upper == limit {
		return b.Through, b.Through
	}
	return b.Below, b.Through
}

// Around returns the nearest edge on each side of limit, where there is one.
func (h Histogram) Around(limit float64) []float64 {
	i, _ := slices.BinarySearch(h.Edges, limit)
	return h.Edges[max(i-1, 0):min(i+1, len(h.Edges))]
}
