package result

import (
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

// SamplesNeeded returns the fewest samples of which one is expected to lie beyond a percentile:
// 20 for p95, and 100 for p99. Any other figure needs one.
func SamplesNeeded(f figure.Figure) int {
	if f.Stat != figure.StatQuantile || f.Quantile >= 1 {
		return 1
	}
	return int(math.Ceil(1/(1-f.Quantile) - 1e-6))
}

// HasFewSamples reports whether a percentile rests on fewer samples than it needs, and on how
// many. A file that does not count its requests is taken at its word.
func (r *Run) HasFewSamples(f figure.Figure) (count int, isFew bool) {
	switch l := r.latency(f.Signal); {
	case l == nil:
	case l.samples != nil:
		count = int(l.samples.counts.TotalCount())
	case f.Signal == catalog.ITL && r.OutputTokens != nil:
		count = int(*r.OutputTokens) - r.Requests.OK
	case f.Signal == catalog.ITL:
	case r.Steady != nil:
		count = r.Steady.Requests
	default:
		count = r.Requests.OK
	}
	return count, count > 0 && count < SamplesNeeded(f)
}

// latency returns the distribution of a signal, or nil.
func (r *Run) latency(s *catalog.Signal) *Latency {
	return map[*catalog.Signal]*Latency{catalog.TTFT: r.TTFT, catalog.ITL: r.ITL, catalog.TPOT: r.TPOT, catalog.E2E: r.E2E}[s]
}
