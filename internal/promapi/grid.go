package promapi

import (
	"context"
	"time"

	"gpubooster/internal/timespan"
)

// InnerEdges evaluates expr at every edge but the first and the last.
func (c *Client) InnerEdges(ctx context.Context, g timespan.Grid, expr string) ([]Series, error) {
	if g.Len() < 2 {
		return nil, nil
	}
	return c.Range(ctx, expr, g.Edges[1], g.Edges[g.Len()-1], g.Step)
}

// Steps evaluates an expression over each step, at the step's end. A label set
// may come more than once, with other steps.
func (c *Client) Steps(ctx context.Context, g timespan.Grid, over func(window time.Duration) string) ([]Series, error) {
	var all []Series
	for first := 0; first < g.Len(); {
		window, last := g.At(first).Duration(), first
		for window == g.Step && last+1 < g.Len() && g.At(last+1).Duration() == window {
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
