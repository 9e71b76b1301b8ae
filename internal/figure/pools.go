package figure

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// atPrefillPool holds, for each latency that spans both pools, the part that the prefill pool adds.
var atPrefillPool = map[*catalog.Signal]*catalog.Signal{
	catalog.TTFT: derived("ttft_at_prefill"), catalog.E2E: derived("e2e_at_prefill"),
	catalog.QueueTime: derived("queue_time_at_prefill"), catalog.PrefillTime: derived("prefill_time_at_prefill"),
}

// isOfCache reports whether a signal says where prompt tokens came from. To a decode
// replica a transfer looks like a hit, so only the prefill pool's count.
func isOfCache(s *catalog.Signal) bool {
	return slices.Contains(hitCounters, s) || slices.Contains([]*catalog.Signal{
		catalog.GPUCachedTokens, catalog.ExternalCachedTokens, catalog.CachedTokens, catalog.UnattributedTokens, catalog.PrefixLookups,
		catalog.PrefixHits, catalog.ExternalLookups, catalog.ExternalHits, catalog.BlockLookups, catalog.BlockHits, catalog.LifetimeHitRatio,
	}, s)
}

// isOfEachPool reports whether a signal counts something that happens in each pool on its own.
// The other counters and histograms count a request in both.
func isOfEachPool(s *catalog.Signal) bool {
	return s.IsGauge() || s.IsFrom(catalog.LMCache) || s == catalog.Preemptions || s == catalog.EvictedTokens || s == catalog.Rejections
}

// JoinPools returns the steps of a deployment from those of its two pools. SGLang sends a
// request to both at once, so there the decode pool's latencies are already the whole.
func JoinPools(prefill, decode []tally.Tally, dialect catalog.Dialect) []tally.Tally {
	joined := make([]tally.Tally, len(decode))
	for i := range joined {
		joined[i] = decode[i].Keep(func(s *catalog.Signal) bool { return !isOfCache(s) })
		joined[i].Add(prefill[i].Keep(func(s *catalog.Signal) bool { return isOfCache(s) || isOfEachPool(s) }))
		for latency, part := range atPrefillPool {
			if h, ok := prefill[i].Histograms[latency]; ok && dialect != catalog.SGLang {
				joined[i].SetHistogram(part, h)
			}
		}
	}
	for _, counter := range []*catalog.Signal{attempts, failed, mayHaveFailed} {
		setColumn(joined, counter, larger(column(prefill, counter), column(decode, counter)))
	}
	return joined
}

// perDeployment adds up the series of a counter as JoinPools does.
func perDeployment(w query.Writer, s *catalog.Signal, series string) string {
	switch {
	case isOfCache(s):
		return w.AtPrefill(series)
	case isOfEachPool(s) || s.IsFrom(catalog.Tap):
		return w.PerDeployment(series)
	default:
		return w.Once(series)
	}
}

// column returns a counter's growth in each step, or nil if no step has the counter.
func column(steps []tally.Tally, counter *catalog.Signal) []float64 {
	if !slices.ContainsFunc(steps, func(t tally.Tally) bool { return t.Has(counter) }) {
		return nil
	}
	growth := make([]float64, len(steps))
	for i := range steps {
		growth[i] = steps[i].Counters[counter]
	}
	return growth
}

func setColumn(steps []tally.Tally, counter *catalog.Signal, growth []float64) {
	for i, n := range growth {
		if n != 0 || steps[i].Has(counter) {
			steps[i].Count(counter, n-steps[i].Counters[counter])
		}
	}
}

// larger merges two counts of events that may be the same ones. The two were scraped at
// different moments, so it takes the larger sum of each unbroken run, and not of each step.
func larger(a, b []float64) []float64 {
	if a == nil {
		return b
	} else if b == nil {
		return a
	}
	merged := make([]float64, len(a))
	var sumA, sumB float64
	for i := range merged {
		if a[i] == 0 && b[i] == 0 {
			sumA, sumB = 0, 0
		}
		before := max(sumA, sumB)
		sumA, sumB = sumA+a[i], sumB+b[i]
		merged[i] = max(sumA, sumB) - before
	}
	return merged
}
