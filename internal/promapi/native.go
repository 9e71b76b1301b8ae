package promapi

import (
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
)

// A NativePoint is a sample of a native histogram.
type NativePoint struct {
	T          model.Time
	Count, Sum float64
	// Buckets are those that hold samples.
	Buckets []Bucket
}

// A Bucket counts the samples between two edges.
type Bucket struct{ Lower, Upper, Count float64 }

// addNative appends a [time, histogram] pair. It has the shape of a gjson iterator.
func (s *Series) addNative(_, pair gjson.Result) bool {
	p := NativePoint{T: model.Time(math.Round(pair.Get("0").Num * 1000)), Count: pair.Get("1.count").Float(), Sum: pair.Get("1.sum").Float()}
	for _, bucket := range pair.Get("1.buckets").Array() {
		p.Buckets = append(p.Buckets, Bucket{bucket.Get("1").Float(), bucket.Get("2").Float(), bucket.Get("3").Float()})
	}
	s.Native = append(s.Native, p)
	return true
}

// NativeEdges returns the finite edges, ascending, at which every one of the points has a known count.
func NativeEdges(points []NativePoint) []float64 {
	var edges []float64
	buckets := map[[2]float64]bool{}
	for _, p := range points {
		for _, b := range p.Buckets {
			buckets[[2]float64{b.Lower, b.Upper}] = true
		}
	}
	for b := range buckets {
		edges = append(edges, b[0], b[1])
	}
	slices.Sort(edges)
	return slices.DeleteFunc(slices.Compact(edges), func(edge float64) bool {
		for b := range buckets {
			if b[0] < edge && edge < b[1] {
				return true // The resolution changed.
			}
		}
		return edge <= 0 || math.IsInf(edge, 0)
	})
}

// Through returns the number of samples at or below an edge.
func (p NativePoint) Through(edge float64) (n float64) {
	for _, b := range p.Buckets {
		if b.Upper <= edge {
			n += b.Count
		}
	}
	return n
}
