package policies

import (
	"math"
	"slices"
)

// A sample holds the values that are known.
type sample struct {
	values []float64
	sorted bool
}

func (s *sample) add(v float64) {
	if !math.IsNaN(v) {
		s.values, s.sorted = append(s.values, v), false
	}
}

// percentile interpolates at rank p/100 * (n-1). It is nil without values.
func (s *sample) percentile(p float64) *float64 {
	if len(s.values) == 0 {
		return nil
	}
	if !s.sorted {
		slices.Sort(s.values)
		s.sorted = true
	}
	rank := p / 100 * float64(len(s.values)-1)
	low, high := s.values[int(rank)], s.values[int(math.Ceil(rank))]
	return new(low + (high-low)*(rank-math.Floor(rank)))
}

// quotient is nil unless it is a number.
func quotient(a, b *float64) *float64 {
	if a == nil || b == nil || *b == 0 || math.IsInf(*a / *b, 0) {
		return nil
	}
	return new(*a / *b)
}

// successes yields the requests that figures are taken from, in order of dispatch.
func (r *run) successes(yield func(*request) bool) {
	for q := range r.requests.all {
		if q.outcome == succeeded && !yield(q) {
			return
		}
	}
}

func (r *run) percentiles(of func(*request) float64) (p50, p90, p99 *float64) {
	s := sample{values: make([]float64, 0, r.count)}
	for q := range r.successes {
		s.add(of(q))
	}
	return s.percentile(50), s.percentile(90), s.percentile(99)
}

// hitRatio is that of the records or, if they do not say, of the engines' metrics.
func (r *run) hitRatio() *float64 {
	var cached, input int64
	for q := range r.successes {
		cached, input = cached+int64(q.cached), input+int64(q.input)
	}
	const fix = "Start vLLM with --enable-prompt-tokens-details."
	switch server := r.summary.Server; {
	case r.reportsCached:
		return new(float64(cached) / float64(max(input, 1)))
	case server != nil && server.CacheHitRatio != nil && server.CacheHitRatio.IsExact():
		r.warn("No record has cached_tokens, so reuse is not split, and the hit ratio is that of the engines' metrics. " + fix)
		return new(server.CacheHitRatio.Value)
	case input > 0:
		r.warn("No record has cached_tokens, so the hit ratio and reuse are unknown. " + fix)
	}
	return nil
}

// interference compares the decodes that another request's prefill overlapped with the rest.
type interference struct {
	Index         *float64 `json:"interference_index"`
	Estimated     bool     `json:"estimated"`
	Overlapped    int      `json:"n_overlapped"`
	Alone         int      `json:"n_clean"`
	OverlappedP90 *float64 `json:"tpot_p90_overlapped_s"`
	AloneP90      *float64 `json:"tpot_p90_clean_s"`
}

func (r *run) interference() interference {
	var groups [overlapped + 1]sample
	for q := range r.successes {
		groups[r.prefills.during(q, q.firstToken, q.finish)].add(q.tpot)
	}
	with, without := &groups[overlapped], &groups[alone]
	f := interference{
		Estimated: r.prefills.estimated, Overlapped: len(with.values), Alone: len(without.values),
		OverlappedP90: with.percentile(90), AloneP90: without.percentile(90),
	}
	f.Index = quotient(f.OverlappedP90, f.AloneP90)
	return f
}

// A hotspot compares the p90 TTFT of the slowest worker with that of the median
// one, among those that served a request.
type hotspot struct {
	Index   *float64        `json:"hotspot_index_ttft_p90"`
	Median  *float64        `json:"median_ttft_p90_s"`
	Max     *float64        `json:"max_ttft_p90_s"`
	Workers []workerFigures `json:"workers"`
}

type workerFigures struct {
	Name    string   `json:"worker_id"`
	OK      int      `json:"n_ok"`
	TTFTP90 *float64 `json:"ttft_p90_s"`
}

func (r *run) hotspot() hotspot {
	h, ttfts := hotspot{Workers: make([]workerFigures, r.workers)}, make([]sample, r.workers)
	for q := range r.successes {
		if q.worker != noWorker {
			h.Workers[q.worker].OK++
			ttfts[q.worker].add(q.ttft)
		}
	}
	var p90s sample
	for i := range h.Workers {
		w := &h.Workers[i]
		w.Name, w.TTFTP90 = workerName(i), ttfts[i].percentile(90)
		p90s.add(orNaN(w.TTFTP90))
	}
	h.Median, h.Max = p90s.percentile(50), p90s.percentile(100)
	h.Index = quotient(h.Max, h.Median)
	return h
}

// A Cause is why a request was slow to its first token.
type Cause string

// The causes. The first that holds is taken.
const (
	Preempted         Cause = "preempted"
	LargeCacheMiss    Cause = "large_cache_miss"
	PrefillContention Cause = "prefill_contention"
	HotWorker         Cause = "hot_worker"
	Unknown           Cause = "unknown"
)

// largeMiss is the least uncached input of a LargeCacheMiss, in tokens.
const largeMiss = 8192

type failures struct {
	Counts map[Cause]int `json:"counts"`
	Slow   int           `json:"n_slow"`
	Errors int           `json:"n_errors"`
	// Limit is the TTFT above which a request is slow.
	Limit float64 `json:"ttft_limit_s,omitempty"`
}

func (r *run) failures(limit float64, h hotspot) failures {
	f := failures{Counts: map[Cause]int{}, Limit: limit}
	for q := range r.successes {
		if q.ttft > limit {
			f.Counts[r.cause(q, h)]++
			f.Slow++
		}
	}
	return f
}

func (r *run) cause(q *request, h hotspot) Cause {
	switch uncached := q.input - q.cached; {
	case r.preempted[q.number]:
		return Preempted
	case r.reportsCached && uncached >= largeMiss && q.cached < uncached:
		return LargeCacheMiss
	case r.prefills.during(q, q.dispatch, q.firstToken) == overlapped:
		return PrefillContention
	case q.worker != noWorker && *h.Workers[q.worker].TTFTP90 > 2**h.Median:
		return HotWorker
	default:
		return Unknown
	}
}
