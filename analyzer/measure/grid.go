package measure

import (
	"cmp"
	"slices"
	"time"

	"gpubooster/internal/timespan"
)

var stepLengths = []time.Duration{
	15 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute,
	15 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 3 * time.Hour, 4 * time.Hour, 6 * time.Hour, 12 * time.Hour,
}

// stepFor returns a round length that cuts span into at most some hundreds of steps.
func stepFor(span timespan.Span, atLeast time.Duration) time.Duration {
	// Once steps are longer than a store's chunks, every edge costs it a chunk of each series, so a long range gets fewer.
	const longRange = 14 * 24 * time.Hour
	mostSteps := time.Duration(360)
	if span.Duration() > longRange {
		mostSteps = 180
	}
	i, _ := slices.BinarySearch(stepLengths, max(span.Duration()/mostSteps, atLeast))
	if i == len(stepLengths) {
		return 24 * time.Hour
	}
	return stepLengths[i]
}

// Grids returns the steps of a report on readings that are so far apart, and its fine steps. Each holds two readings.
func Grids(span timespan.Span, interval time.Duration) (grid, fine timespan.Grid) {
	const peakWindow = 5 * time.Minute
	shortest := 2 * interval.Round(time.Second)
	grid = timespan.NewGrid(span, stepFor(span, shortest))
	if span.Duration() < 6*peakWindow {
		return grid, grid
	}
	return grid, timespan.NewGrid(span, max(peakWindow, stepFor(timespan.Span{}, shortest)))
}

// plan chooses the steps, and tells each target whether monitoring ran before it appeared.
func (r *run) plan(targets []*target) {
	earliest := r.Span.To
	for _, t := range targets {
		r.interval, earliest = max(r.interval, t.interval), min(earliest, t.scraped[0].From)
	}
	r.interval = cmp.Or(r.interval, time.Minute) // Prometheus' default.
	for _, t := range targets {
		t.newcomer = t.scraped[0].From.Sub(earliest) > 2*r.interval
	}
	if r.grid, r.fine = Grids(r.Span, r.interval); r.CloseUp {
		r.grid = timespan.NewGrid(r.Span, max(r.grid.Step, time.Minute))
		r.fine = r.grid
	} else if step := stepForFleet(r.Span, len(targets)); step > r.grid.Step {
		r.grid = timespan.NewGrid(r.Span, step)
	}
}

// stepForFleet returns the shortest step for so many targets, or 0 for a small fleet. Time and
// memory grow with targets times steps, and incidents are measured again in close-up anyway.
func stepForFleet(span timespan.Span, targets int) time.Duration {
	const smallFleet, fewestSteps, mostTargetSteps = 32, 72, 72_000
	if targets <= smallFleet || span.Duration() < time.Hour {
		return 0
	}
	steps := max(mostTargetSteps/targets, fewestSteps)
	return stepFor(span, max(span.Duration()/time.Duration(steps), time.Minute))
}
