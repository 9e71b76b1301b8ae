package diagnose

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/timespan"
)

const (
	// unevenGPUs is the difference in utilization from which GPUs are out of balance.
	unevenGPUs = 0.15
	// working is the utilization below which a GPU is taken to serve nothing.
	working = 0.1
)

// utilization returns a GPU's mean over some steps, or NaN if it was not read.
func utilization(g *measure.GPU, steps []int) float64 {
	var integral, seconds float64
	for _, i := range steps {
		integral, seconds = integral+g.Gauge(catalog.GPUUtilization, i).Integral, seconds+g.Gauge(catalog.GPUUtilization, i).Seconds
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
			if e.Signal == signal && e.Step >= first && e.Step < s.End {
				events = append(events, gpuEvent{e, g})
			}
		}
	}
	return events
}

// blameHardware returns f as a fault, which takes the harm of any trouble that
// began within minutes of its events.
func (s *scene) blameHardware(f Finding, events []gpuEvent) *lead {
	var at []timespan.Span
	for _, e := range events {
		at = append(at, s.M.Grid.At(e.Step))
	}
	down := s.Group.Down.Plus(s.stalls().spans).Inside(s.Span)
	following := slices.DeleteFunc(timespan.Join(slices.Concat(down, s.troubled(slowness|failures).spans), longestPause), func(trouble timespan.Span) bool {
		return !slices.ContainsFunc(at, func(event timespan.Span) bool {
			return trouble.From >= event.From.Add(-time.Minute) && trouble.From <= event.To.Add(longestPause)
		})
	})
	for _, e := range events {
		s.blameGPUs(&f, e.gpu)
	}
	l := &lead{Finding: f, held: timespan.Join(at, 0).Plus(following)}
	l.Kind, l.Harm = Fault, s.harm(s.during(following), slowness|failures)+s.outageHarm(down.Minus(down.Minus(following)).Duration())
	l.explains = l.Harm > 0 && covers(following, s.slow.spans)
	l.Harm += latentHarm
	return l
}

// latentHarm ranks failing hardware that has broken no objective yet.
const latentHarm = 0.1

// unjoined warns that GPUs which no label ties to the model may be another's.
func (s *scene) unjoined() string {
	if s.Group.GPUsJoined || len(s.Whole.M.Deployments) == 1 {
		return ""
	}
	return " GPUs are not joined to models, so this may concern another model."
}
