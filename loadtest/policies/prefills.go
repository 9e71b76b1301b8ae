package policies

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// A span is a time in which a worker did prefill for a request, or with a nil
// owner for one that the run has no record of. Its ends are not part of it.
type span struct {
	start, end float64
	owner      *request
}

// instant returns the least span that holds a step's time.
func instant(at float64, owner *request) span {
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
	if t.spans[i].owner == q {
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

func (r *run) prefills() prefills {
	p, spans := prefills{estimated: r.logged == nil}, r.logged
	if p.estimated {
		spans = make([][]span, r.workers)
		for i := range spans {
			spans[i] = make([]span, 0, len(r.requests)/r.workers)
		}
		for _, q := range r.requests {
			if q.worker != noWorker && q.firstToken > q.dispatch {
				spans[q.worker] = append(spans[q.worker], span{q.dispatch, q.firstToken, q})
			}
		}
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
