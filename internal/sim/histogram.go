package sim

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// A histogram is a classic Prometheus histogram that, unlike client_golang's,
// takes many equal observations at once.
type histogram struct {
	edges  []float64
	counts []uint64 // Not cumulative; the last is for +Inf.
	sum    float64
}

func newHistogram(edges []float64) *histogram {
	return &histogram{edges: edges, counts: make([]uint64, len(edges)+1)}
}

func (h *histogram) observe(v float64) { h.observeN(v, 1) }

func (h *histogram) observeN(v float64, n int) {
	i, _ := slices.BinarySearch(h.edges, v)
	h.counts[i] += uint64(n)
	h.sum += v * float64(n)
}

func (h *histogram) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	buckets := make(map[float64]uint64, len(h.edges))
	var count uint64
	for i, edge := range h.edges {
		count += h.counts[i]
		buckets[edge] = count
	}
	return prometheus.MustNewConstHistogram(desc, count+h.counts[len(h.edges)], h.sum, buckets, labels...)
}
