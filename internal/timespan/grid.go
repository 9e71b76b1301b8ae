package timespan

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// A Grid cuts a range into steps. Its inner edges are multiples of Step, which
// query frontends leave in place and can cache. The first and the last step
// take up the rest and are between half a step and one and a half long; a lone
// step is under two.
type Grid struct {
	Step  time.Duration
	Edges []model.Time
}

// NewGrid cuts span into steps of the given length.
func NewGrid(span Span, step time.Duration) Grid {
	g := Grid{Step: step, Edges: []model.Time{span.From}}
	ms := model.Time(step.Milliseconds())
	for edge := (span.From + ms/2 + ms - 1) / ms * ms; edge <= span.To-ms/2; edge += ms {
		g.Edges = append(g.Edges, edge)
	}
	g.Edges = append(g.Edges, span.To)
	return g
}

// Len returns the number of steps.
func (g Grid) Len() int { return len(g.Edges) - 1 }

// Whole returns the whole range.
func (g Grid) Whole() Span { return Span{g.Edges[0], g.Edges[g.Len()]} }

// At returns the span of step i.
func (g Grid) At(i int) Span { return Span{g.Edges[i], g.Edges[i+1]} }

// Index returns the step that holds t, or the nearest one.
func (g Grid) Index(t model.Time) int {
	i, _ := slices.BinarySearch(g.Edges, t)
	return min(max(i-1, 0), g.Len()-1)
}
