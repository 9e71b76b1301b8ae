package query

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
)

// A Grid cuts a range into tiles. Its inner edges are multiples of Step, which
// query frontends leave in place and can cache. The first and the last tile
// take up the rest and are between half a step and one and a half long; a lone
// tile is under two.
type Grid struct {
	Step  time.Duration
	Edges []model.Time
}

// NewGrid cuts span into tiles of step.
func NewGrid(span Span, step time.Duration) Grid {
	g := Grid{Step: step, Edges: []model.Time{span.From}}
	ms := model.Time(step.Milliseconds())
	for edge := (span.From + ms/2 + ms - 1) / ms * ms; edge <= span.To-ms/2; edge += ms {
		g.Edges = append(g.Edges, edge)
	}
	g.Edges = append(g.Edges, span.To)
	return g
}

// Len returns the number of tiles.
func (g Grid) Len() int { return len(g.Edges) - 1 }

// Span returns the whole range.
func (g Grid) Span() Span { return Span{g.Edges[0], g.Edges[g.Len()]} }

// Tile returns the span of tile i.
func (g Grid) Tile(i int) Span { return Span{g.Edges[i], g.Edges[i+1]} }

// Index returns the tile that holds t, or the nearest one.
func (g Grid) Index(t model.Time) int {
	i, _ := slices.BinarySearch(g.Edges, t)
	return min(max(i-1, 0), g.Len()-1)
}

// InnerEdges evaluates expr at every edge but the first and the last.
func (c *Client) InnerEdges(ctx context.Context, g Grid, expr parser.Expr) ([]Series, error) {
	if g.Len() < 2 {
		return nil, nil
	}
	return c.Range(ctx, expr, g.Edges[1], g.Edges[g.Len()-1], g.Step)
}

// Tiles evaluates an expression over each tile, at the tile's end. A label set
// may come more than once, with other tiles.
func (c *Client) Tiles(ctx context.Context, g Grid, over func(window time.Duration) parser.Expr) ([]Series, error) {
	var all []Series
	for first := 0; first < g.Len(); {
		window, last := g.Tile(first).Duration(), first
		for window == g.Step && last+1 < g.Len() && g.Tile(last+1).Duration() == window {
			last++
		}
		var part []Series
		var err error
		if first == last {
			part, err = c.Instant(ctx, over(window), g.Edges[last+1])
		} else {
			part, err = c.Range(ctx, over(window), g.Edges[first+1], g.Edges[last+1], window)
		}
		if err != nil {
			return nil, err
		}
		all, first = append(all, part...), last+1
	}
	return all, nil
}
