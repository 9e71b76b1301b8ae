package policies

import "math"

// latency returns that of a request by which policies are ranked. For a cut request it is what it had come to so far.
func (by Ranking) latency(q *request) float64 {
	switch by {
	case ByTTFT:
		return q.ttft
	case ByTPOT:
		return q.tpot
	default:
		return q.e2e
	}
}

// allowForCuts sets the figure that a row is ranked by. The slowest requests are the likeliest to be cut, so
// leaving them out would favour a policy that starves some. One that was already over the p90 of the
// successes counts with its time so far. One that was not tells nothing, except in the worst case.
func (r *run) allowForCuts(row *Row, by Ranking) {
	successes := by.ofSuccesses(row)
	row.Ranked, row.worstCase = successes, orNaN(successes)
	if row.Cut == 0 || by == ByHitRatio || successes == nil {
		return
	}
	latencies := sample{values: make([]float64, 0, r.count)}
	for q := range r.requests.all {
		if q.outcome == succeeded || q.outcome == cut && by.latency(q) > *successes {
			latencies.add(by.latency(q))
		}
	}
	row.Ranked = latencies.percentile(90)
	row.RankedIsLowerBound = *row.Ranked > *successes

	latencies.values = latencies.values[:0]
	for q := range r.requests.all {
		switch isFinal := q.outcome == succeeded || by == ByTTFT && !math.IsNaN(q.firstToken); {
		case q.outcome == failed:
		case isFinal:
			latencies.add(by.latency(q))
		default:
			latencies.add(math.MaxFloat64)
		}
	}
	row.worstCase = *latencies.percentile(90)
}
