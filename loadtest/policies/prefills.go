package policies

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// A span is a time in which a worker did prefill for the request whose number is
// its owner. Its ends are not part of it.
type span struct {
	start, end float64
	owner      int32
}

// stranger is the number of any request that the run has no record of.
const stranger = -1

// instant returns the least span that holds a step's time.
func instant(at float64, owner int32) span {
	return span{math.Nextafter(at, math.Inf(-1)), math.Nextafter(at, math.Inf(1)), owner}
}

// A timeline says in logarithmic time whether a worker did prefill for another request.
type timeline struct {
	spans []span // In order of start.
	// Among the spans up to each, latest is the one that ends last, and rival the
	// one that ends last among those of other owners, or -1.
	latest, rival []int32
}

func newTimeline(spans []span) timeline {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	t := timeline{spans, make([]int32, len(spans)), make([]int32, len(spans))}
	latest, rival := int32(0), int32(-1)
	for i, s := range spans {
		isOther := s.owner != spans[latest].owner
		if s.end > spans[latest].end {
			if isOther {
				rival = latest
			}
			latest = int32(i)
		} else if isOther && (rival < 0 || s.end > spans[rival].end) {
			rival = int32(i)
		}
		t.latest[i], t.rival[i] = latest, rival
	}
	return t
}

// busy reports whether a span that is not q's meets the time from one to another.
func (t timeline) busy(q *request, from, to float64) bool {
	started := sort.Search(len(t.spans), func(i int) bool { return t.spans[i].start >= to })
	if started == 0 {
		return false
	}
	i := t.latest[started-1]
	if t.spans[i].owner == q.number {
		i = t.rival[started-1]
	}
	return i >= 0 && t.spans[i].end > from
}

// prefills has a timeline for each worker.
type prefills struct {
	timelines []timeline
	// estimated says that a prefill is taken to last from dispatch to first token,
	// which includes time in the queue.
	estimated bool
}

// estimatedSpans has a span from dispatch to first token for each request, by worker.
func (r *run) estimatedSpans() [][]span {
	hasSpan := func(q *request) bool { return q.worker != noWorker && q.firstToken > q.dispatch }
	counts, spans := make([]int, r.workers), make([][]span, r.workers)
	for q := range r.requests.all {
		if hasSpan(q) {
			counts[q.worker]++
		}
	}
	for i, count := range counts {
		spans[i] = make([]span, 0, count)
	}
	for q := range r.requests.all {
		if hasSpan(q) {
			spans[q.worker] = append(spans[q.worker], span{q.dispatch, q.firstToken, q.number})
		}
	}
	return spans
}

func (r *run) findPrefills() prefills {
	p, spans := prefills{estimated: r.logged == nil}, r.logged
	if p.estimated {
		spans = r.estimatedSpans()
	}
	for _, s := range spans {
		p.timelines = append(p.timelines, newTimeline(s))
	}
	return p
}

// An overlap says whether a worker did prefill for another request meanwhile.
type overlap uint8

const (
	undecided overlap = iota // The worker or a time is unknown.
	alone
	overlapped
)

func (p prefills) during(q *request, from, to float64) overlap {
	switch ordered := from <= to; {
	case q.worker == noWorker || !ordered:
		return undecided
	case p.estimated && from == to || !p.timelines[q.worker].busy(q, from, to):
		return alone
	default:
		return overlapped
	}
}
