// Package timespan holds spans of time, sets of them, and grids of steps.
package timespan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// A Span is the time after From up to and including To.
type Span struct{ From, To model.Time }

// Duration returns the length of s, which is 0 if To is before From.
func (s Span) Duration() time.Duration { return max(s.To.Sub(s.From), 0) }

// Clip returns the part of s inside o.
func (s Span) Clip(o Span) Span { return Span{max(s.From, o.From), min(s.To, o.To)} }

// Widen returns s with a margin on each side.
func (s Span) Widen(margin time.Duration) Span { return Span{s.From.Add(-margin), s.To.Add(margin)} }

// Spans is a set of times: spans in order that neither touch nor overlap.
type Spans []Span

// Join returns the union of spans, with gaps of at most bridge filled in.
func Join(spans []Span, bridge time.Duration) Spans {
	var joined Spans
	for _, s := range slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(a.From, b.From) }) {
		if n := len(joined); n > 0 && s.From.Sub(joined[n-1].To) <= bridge {
			joined[n-1].To = max(joined[n-1].To, s.To)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// Plus returns the union of s and o.
func (s Spans) Plus(o Spans) Spans { return Join(slices.Concat(s, o), 0) }

// Minus returns the times of s that are not in o.
func (s Spans) Minus(o Spans) Spans {
	var rest Spans
	for _, span := range s {
		for _, cut := range o.Inside(span) {
			if cut.From > span.From {
				rest = append(rest, Span{span.From, cut.From})
			}
			span.From = cut.To
		}
		if span.To > span.From {
			rest = append(rest, span)
		}
	}
	return rest
}

// Inside returns the parts of s within a span, those of no length included.
func (s Spans) Inside(within Span) Spans {
	first, _ := slices.BinarySearchFunc(s, within.From, func(s Span, t model.Time) int { return cmp.Compare(s.To, t) })
	var parts Spans
	for _, span := range s[first:] {
		if span.From > within.To {
			break
		}
		parts = append(parts, span.Clip(within))
	}
	return parts
}

// Within returns the times of s that are also in o.
func (s Spans) Within(o Spans) Spans { return s.Minus(s.Minus(o)) }

// Lasting returns the spans of s that are at least so long.
func (s Spans) Lasting(least time.Duration) Spans {
	return slices.DeleteFunc(slices.Clone(s), func(span Span) bool { return span.Duration() < least })
}

// Covers reports whether t is in one of the spans or at its start.
func (s Spans) Covers(t model.Time) bool { return len(s.Inside(Span{t, t})) > 0 }

// Duration returns the total length of s.
func (s Spans) Duration() (total time.Duration) {
	for _, span := range s {
		total += span.Duration()
	}
	return total
}

// The limits of a range that a user may ask for.
const (
	shortestRange = time.Minute
	longestRange  = 400 * 24 * time.Hour
)

// Last returns the span of the given length, such as "7d", that ends at end.
func Last(length string, end model.Time) (Span, error) {
	d, err := model.ParseDuration(length)
	if err != nil {
		return Span{}, fmt.Errorf("%q is not a duration; write it like 90m, 24h or 7d", length)
	}
	if time.Duration(d) < shortestRange || time.Duration(d) > longestRange {
		return Span{}, fmt.Errorf("%q is outside the limits of 1m to 400d", length)
	}
	return Span{end.Add(-time.Duration(d)), end}, nil
}
