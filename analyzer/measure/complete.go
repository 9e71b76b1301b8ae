package measure

import (
	"slices"
	"time"

	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// NewGroup returns an empty group on the measurement's grids.
func (m *Measurement) NewGroup(id deployment.ID) *Group {
	return &Group{ID: id, Steps: make([]tally.Tally, m.Grid.Len()), Fine: make([]tally.Tally, m.Fine.Len())}
}

func (g *Group) add(o *Group) {
	g.Presence = g.plus(o.Presence)
	g.Replicas = append(g.Replicas, o.Replicas...)
	for i := range o.Steps {
		g.Steps[i].Add(o.Steps[i])
	}
	for i := range o.Fine {
		g.Fine[i].Add(o.Fine[i])
	}
}

// joinPools returns a deployment's steps from those of its pools. With one pool they are the same.
func (g *Group) joinPools(steps func(pool *Group) []tally.Tally) []tally.Tally {
	if len(g.Pools) == 1 {
		return steps(g.Pools[0])
	}
	return figure.JoinPools(steps(g.Pools[0]), steps(g.Pools[1]), g.Replicas[0].Dialect)
}

// Complete counts each deployment's availability and adds up the total. unowned, unless
// nil, holds what belongs to no one deployment.
func (m *Measurement) Complete(unowned *Group) {
	m.Total = m.NewGroup(deployment.ID{})
	if unowned != nil {
		m.Total.add(unowned)
	}
	off := timespan.Spans{}
	for _, d := range m.Deployments {
		for i := range d.Steps {
			step := m.Grid.At(i)
			figure.CountAvailability(&d.Steps[i], d.Known(step)+d.Off.Inside(step).Duration(), d.Unavailable(step))
		}
		m.Total.add(d)
		off = off.Plus(d.Off)
		for _, g := range append([]*Group{d}, d.Pools...) {
			g.time(m)
		}
	}
	m.Total.Off = off.Minus(m.Total.Scraped).Minus(m.Total.Bridged).Minus(m.Total.Down)
	m.Total.time(m)
	if len(m.Deployments) == 1 {
		m.Total.Tap = m.Deployments[0].Tap
	}
}

// Unavailable returns the time within a span for which a deployment could not answer: its
// outages, and each stall by that engine's share of its pool.
func (g *Group) Unavailable(span timespan.Span) time.Duration {
	var worst time.Duration
	for _, pool := range g.Pools {
		var stalled time.Duration
		for _, r := range pool.Replicas {
			for _, stall := range r.Stalls {
				if part := stall.Clip(span); part.Duration() > 0 {
					stalled += part.Duration() / time.Duration(max(1, pool.enginesDuring(part)))
				}
			}
		}
		worst = max(worst, stalled)
	}
	return g.Down.Inside(span).Duration() + worst
}

func (g *Group) enginesDuring(span timespan.Span) (engines int) {
	for _, r := range g.Replicas {
		if r.Scraped.Covers(span.From + (span.To-span.From)/2) {
			engines += r.Engines
		}
	}
	return engines
}

// time gives each step the times that its counts are divided by.
func (g *Group) time(m *Measurement) {
	// A bridged gap is patchy if a replica beside it did not bridge it.
	g.Patchy = slices.DeleteFunc(g.Bridged.Lasting(time.Minute), func(gap timespan.Span) bool {
		return !slices.ContainsFunc(g.Replicas, func(r *Replica) bool {
			return len(r.Scraped.Inside(gap.Widen(time.Minute))) > 0 && r.Known(gap) < gap.Duration()/2
		})
	})
	timed := func(grid timespan.Grid, steps []tally.Tally) []figure.Step {
		all := make([]figure.Step, len(steps))
		for i := range all {
			span := grid.At(i)
			idle := g.Down.Inside(span).Duration() + g.Off.Inside(span).Duration()
			all[i] = figure.Step{Tally: &steps[i], Length: span.Duration(), Scraped: g.Scraped.Inside(span).Duration(), Down: idle}
			if g.Patchy.Inside(span).Duration() == 0 {
				all[i].Known = all[i].Scraped + g.Bridged.Inside(span).Duration() + idle
			}
		}
		return all
	}
	g.timed, g.timedFine = timed(m.Grid, g.Steps), timed(m.Fine, g.Fine)
}
