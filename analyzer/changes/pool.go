package changes

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/timespan"
)

const (
	// sameMoment is how far apart the first or last scrapes of two replicas can be by chance.
	sameMoment = 2 * time.Minute
	// replacementGap is how long a replica can be gone before it or its successor is a target again.
	replacementGap = 10 * time.Minute
)

// A pool is the history of replicas that do the same job.
type pool struct {
	m *measure.Measurement
	// runs are in order of their start.
	runs []*run
	// inner is the time in which a replica's coming or going is not that of monitoring.
	inner timespan.Span
}

// A run is a time for which a replica existed with one variant.
type run struct {
	timespan.Span
	replica *measure.Replica
	variant
	// previous and next are the same replica's runs, if only its settings changed in between.
	previous, next *run
}

// watched returns when a replica was a target.
func watched(r *measure.Replica) timespan.Spans {
	return r.Scraped.Plus(r.Bridged).Plus(r.Down).Plus(r.Starting)
}

func hull(spans timespan.Spans) timespan.Span {
	return timespan.Span{From: spans[0].From, To: spans[len(spans)-1].To}
}

func newPool(m *measure.Measurement, replicas []*measure.Replica, monitored timespan.Spans) *pool {
	p := &pool{m: m, inner: hull(monitored).Widen(-sameMoment)}
	for _, r := range replicas {
		seen := watched(r)
		if len(seen) == 0 {
			continue
		}
		// A replica that is there before and after a gap in monitoring was there during it.
		unmonitored := timespan.Spans{hull(seen)}.Minus(monitored)
		for _, life := range timespan.Join(seen.Plus(unmonitored), replacementGap) {
			p.runs = append(p.runs, runsOf(r, life)...)
		}
	}
	slices.SortStableFunc(p.runs, func(a, b *run) int { return cmp.Compare(a.From, b.From) })
	return p
}

// runsOf cuts a replica's life where its settings changed.
func runsOf(r *measure.Replica, life timespan.Span) []*run {
	runs := []*run{{Span: life, replica: r, revision: r.Revision}}
	firstAnswer := life.From
	if answered := r.Scraped.Inside(life); len(answered) > 0 {
		firstAnswer = answered[0].From
	}
	for _, c := range r.Configurations {
		last, now := runs[len(runs)-1], variant{r.Revision, c.Settings}
		switch {
		case c.Since > life.To:
		case c.Since <= firstAnswer || last.settings == nil:
			last.variant = now
		case !last.is(now):
			last.next = &run{From: c.Since, To: life.To, replica: r, variant: now, previous: last}
			last.To = c.Since
			runs = append(runs, last.next)
		}
	}
	return runs
}

// size counts the replicas that existed just before a time.
func (p *pool) size(before model.Time) (n int) {
	for _, r := range p.runs {
		if r.From < before && before <= r.To {
			n++
		}
	}
	return n
}
