package backtest

import (
	"slices"
	"time"

	"gpubooster/internal/promapi"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	promengine "github.com/prometheus/prometheus/promql"
)

const (
	// lookahead is how far reading stays ahead of evaluation. A sample counts as
	// missed half an interval after it was due, and an interval over the lookback
	// needs no marker.
	lookahead = lookback / 2
	// ingestionDelay is how long a sample may take to become readable.
	ingestionDelay = time.Minute
	// cadenceGaps is the number of gaps from which an interval is told.
	cadenceGaps = 3
	// shortestReach keeps enough samples to tell any interval that matters.
	shortestReach = (cadenceGaps + 1) * lookback
)

// A history holds the server's samples and puts back the stale markers that the
// query API leaves out. Without them, a series would outlive its target by the
// lookback.
type history struct {
	table

	// scrapes holds the up series, which have a sample for every scrape.
	scrapes table
	// native holds the names of the native histograms that were read, and not kept.
	native []string
}

type target struct{ job, instance string }

func targetOf(lset labels.Labels) target {
	return target{lset.Get(model.JobLabel), lset.Get(model.InstanceLabel)}
}

// add stores a window, of which all samples up to complete have arrived.
func (h *history) add(w window, complete model.Time) {
	for _, up := range w.scrapes {
		h.scrapes.get(toLabels(up.Labels), shortestReach).extend(up.Points, nil)
	}
	byTarget := map[target][]*series{}
	for up := range h.scrapes.all {
		byTarget[targetOf(up.labels)] = append(byTarget[targetOf(up.labels)], up)
	}
	for _, part := range w.parts {
		for _, fetched := range part.series {
			s := h.get(toLabels(fetched.Labels), max(part.reach, shortestReach))
			if name := s.labels.Get(model.MetricNameLabel); len(fetched.Native) > 0 && !slices.Contains(h.native, name) {
				h.native = append(h.native, name)
			}
			clocks := s.clocksAmong(byTarget[targetOf(s.labels)])
			s.extend(fetched.Points, func(next int64) { s.endBefore(next, clocks) })
		}
	}
	for s := range h.all {
		s.endBefore(int64(complete)+1, s.clocksAmong(byTarget[targetOf(s.labels)]))
	}
}

func (h *history) forget(now model.Time) (held int) {
	return h.table.forget(now) + h.scrapes.forget(now)
}

// extend appends the points that s lacks, telling any before of each one's time.
func (s *series) extend(points []promapi.Point, before func(t int64)) {
	s.points = slices.Grow(s.points, len(points))
	for _, p := range points {
		if len(s.points) > 0 && int64(p.T) <= s.last().T {
			continue
		}
		if before != nil {
			before(int64(p.T))
		}
		s.points = append(s.points, promengine.FPoint{T: int64(p.T), F: p.V})
	}
}

// clocksAmong drops the up series that a label, such as a cluster's or a
// Prometheus replica's, shows to be of another target than s.
func (s *series) clocksAmong(ups []*series) []*series {
	return slices.DeleteFunc(slices.Clone(ups), func(up *series) (differs bool) {
		up.labels.Range(func(l labels.Label) {
			own := s.labels.Get(l.Name)
			differs = differs || l.Name != model.MetricNameLabel && own != "" && own != l.Value
		})
		return differs
	})
}

// endBefore marks s as stale if a sample was due after its last and before next,
// which is the earliest time at which it can have another.
func (s *series) endBefore(next int64, clocks []*series) {
	if !s.isLive() {
		return
	}
	last := s.last().T
	// A scraped sample has its scrape's time. Other series are their own clock.
	past, future := s.points, []promengine.FPoint(nil)
	for _, up := range clocks {
		if i := up.after(last); i > 0 && up.points[i-1].T == last {
			past, future = up.points[:i], up.points[i:]
			break
		}
	}
	if len(future) > 0 {
		next = min(next, future[0].T+1)
	}
	switch interval := cadence(past); {
	case interval > 0 && next-last > interval*3/2:
		s.markStale(last + interval)
	case len(future) > 0 && future[0].T < next:
		s.markStale(future[0].T)
	}
}

// cadence returns the interval between the last points, or 0 if they are too few
// or too irregular to say when the next is due.
func cadence(points []promengine.FPoint) int64 {
	points = points[max(len(points)-cadenceGaps-1, 0):]
	if len(points) < cadenceGaps {
		return 0
	}
	interval := (points[len(points)-1].T - points[0].T) / int64(len(points)-1)
	for i := range points[1:] {
		if jitter := points[i+1].T - points[i].T - interval; max(jitter, -jitter) > interval/20 {
			return 0
		}
	}
	return interval
}
