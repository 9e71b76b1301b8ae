package diagnose

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

const (
	// unevenGPUs is the difference in utilization from which GPUs are out of balance.
	unevenGPUs = 0.15
	// working is the utilization below which a GPU is taken to serve nothing.
	working = 0.1
)

// utilization returns a GPU's mean over some tiles, or NaN if it was not read.
func utilization(g *measure.GPU, tiles []int) float64 {
	var integral, seconds float64
	signal := slices.Index(catalog.GPUSignals[:], catalog.GPUUtilization)
	for _, i := range tiles {
		integral, seconds = integral+g.Tiles[i][signal].Integral, seconds+g.Tiles[i][signal].Seconds
	}
	return integral / seconds
}

// A gpuEvent is an event with its GPU.
type gpuEvent struct {
	measure.GPUEvent
	gpu *measure.GPU
}

// gpuEvents returns the events of a signal in the case, or at most lead before it.
func (s *scene) gpuEvents(signal *catalog.Signal, lead time.Duration) (events []gpuEvent) {
	first := s.M.Grid.Index(s.Span.From.Add(-lead) + 1)
	for _, g := range s.Group.GPUs {
		for _, e := range g.Events {
			if e.Signal == signal && e.Tile >= first && e.Tile < s.End {
				events = append(events, gpuEvent{e, g})
			}
		}
	}
	return events
}

// blameHardware returns f as a fault, which takes the harm of any trouble that
// began within minutes of its events.
func (s *scene) blameHardware(f Finding, events []gpuEvent) *lead {
	var at []query.Span
	for _, e := range events {
		at = append(at, s.M.Grid.Tile(e.Tile))
	}
	down := s.Group.Down.Plus(s.stalls().spans).Inside(s.Span)
	following := slices.DeleteFunc(query.Join(slices.Concat(down, s.troubled(slowness|failures).spans), longestPause), func(trouble query.Span) bool {
		return !slices.ContainsFunc(at, func(event query.Span) bool {
			return trouble.From >= event.From.Add(-time.Minute) && trouble.From <= event.To.Add(longestPause)
		})
	})
	l := &lead{Finding: f, held: query.Join(at, 0).Plus(following)}
	l.Kind, l.Harm = Fault, s.harm(s.during(following), slowness|failures)+s.outageHarm(down.Minus(down.Minus(following)).Duration())
	l.explains = l.Harm > 0 && covers(following, s.slow.spans)
	l.Harm += latentHarm
	return l
}

// latentHarm ranks failing hardware that has broken no objective yet.
const latentHarm = 0.1

// unjoined warns that GPUs which no label ties to the model may be another's.
func (s *scene) unjoined() string {
	if s.Group.GPUsJoined || len(s.Whole.M.Models) == 1 {
		return ""
	}
	return " GPUs are not joined to models, so this may concern another model."
}
