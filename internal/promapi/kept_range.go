package promapi

import (
	"cmp"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/timespan"
)

// A keptRange is the answer for every step from one time to another. It is never changed, so that it can be shared.
type keptRange struct {
	from, to model.Time
	// series are in the order in which Prometheus answers, so that sums of them round alike.
	series []keptSeries
}

type keptSeries struct {
	Series
	order labels.Labels
}

func orderOf(set model.LabelSet) labels.Labels {
	builder := labels.NewScratchBuilder(len(set))
	for name, value := range set {
		builder.Add(string(name), string(value))
	}
	builder.Sort()
	return builder.Labels()
}

func (k keptRange) size() (points int) {
	for _, s := range k.series {
		points += sizeOf(s.Series)
	}
	return points
}

// extended returns k with the answer for the steps after it, up to a time.
func (k keptRange) extended(later []Series, to model.Time) keptRange {
	k.to, k.series = to, slices.Clone(k.series)
	for _, s := range later {
		order := orderOf(s.Labels)
		i, isKnown := slices.BinarySearchFunc(k.series, order, func(s keptSeries, l labels.Labels) int { return labels.Compare(s.order, l) })
		if isKnown {
			k.series[i].Points, k.series[i].Native = slices.Concat(k.series[i].Points, s.Points), slices.Concat(k.series[i].Native, s.Native)
		} else {
			k.series = slices.Insert(k.series, i, keptSeries{s, order})
		}
	}
	return k
}

// until returns the part of k up to one of its steps.
func (k keptRange) until(to model.Time) keptRange {
	part := keptRange{from: k.from, to: to}
	for _, s := range k.series {
		if s.Series = s.in(timespan.Span{From: k.from, To: to}); len(s.Points)+len(s.Native) > 0 {
			part.series = append(part.series, s)
		}
	}
	return part
}

// between returns copies of the series that have points from one time to another.
func (k keptRange) between(from, to model.Time) (all []Series) {
	for _, s := range k.series {
		if part := s.in(timespan.Span{From: from, To: to}); len(part.Points)+len(part.Native) > 0 {
			all = append(all, part.clone())
		}
	}
	return all
}

// in returns the part of s in a span or at its start.
func (s Series) in(span timespan.Span) Series {
	return Series{s.Labels, pointsIn(s.Points, span), within(s.Native, span, func(p NativePoint) model.Time { return p.T })}
}

func pointsIn(points []Point, span timespan.Span) []Point {
	return within(points, span, func(p Point) model.Time { return p.T })
}

func within[P any](points []P, span timespan.Span, timeOf func(P) model.Time) []P {
	byTime := func(p P, t model.Time) int { return cmp.Compare(timeOf(p), t) }
	first, _ := slices.BinarySearchFunc(points, span.From, byTime)
	end, _ := slices.BinarySearchFunc(points, span.To+1, byTime)
	return points[first:max(first, end)]
}
