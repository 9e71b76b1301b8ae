package planning

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/tally"
)

const (
	// mostBins keeps a fit quick. Steps with a standing queue get mostQueuedBins of them.
	mostBins, mostQueuedBins = 8, 2
	// leastRequests is the fewest whose means are worth fitting.
	leastRequests = 30
)

// A bin is the sum of steps that are alike in load and lengths.
type bin struct {
	tally.Tally
	engineSeconds float64
	isQueued      bool
}

func sumOf(steps []step) (b bin) {
	for _, s := range steps {
		b.Add(*s.Tally)
		b.engineSeconds += s.engineSeconds
		b.isQueued = b.isQueued || s.isQueued()
	}
	return b
}

// rate returns the requests a second of one engine.
func (b *bin) rate() float64 { return finished(&b.Tally) / b.engineSeconds }

func binsOf(steps []step) (bins []bin) {
	free, queued := partition(steps, func(s step) bool { return !s.isQueued() })
	// A queue's times depend on what came before, and an incident's requests are often of several kinds.
	calm, _ := partition(free, func(s step) bool { return queueOf(s.Tally).Integral < s.engineSeconds })
	if requestsIn(calm) >= requestsIn(steps)/4 {
		free, queued = calm, nil
	}
	groups := cluster(queued, mostQueuedBins)
	for _, group := range append(cluster(free, mostBins-len(groups)), groups...) {
		bins = append(bins, sumOf(group))
	}
	return bins
}

func partition(steps []step, isFirst func(step) bool) (first, second []step) {
	for _, s := range steps {
		if isFirst(s) {
			first = append(first, s)
		} else {
			second = append(second, s)
		}
	}
	return first, second
}

func requestsIn(steps []step) (requests float64) {
	for _, s := range steps {
		requests += finished(s.Tally)
	}
	return requests
}

// coordinates place a step by the logarithms of its load and its lengths. The load is in output tokens,
// which unlike finished requests are counted as the work is done.
var coordinates = []func(step) float64{
	func(s step) float64 { return math.Log(s.Counters[catalog.OutputTokens] / s.engineSeconds) },
	func(s step) float64 { return math.Log1p(s.Counters[catalog.PromptTokens] / max(finished(s.Tally), 1)) },
	func(s step) float64 { return math.Log1p(s.Counters[catalog.OutputTokens] / max(finished(s.Tally), 1)) },
}

// cluster cuts steps into groups. Each cut halves the group and the coordinate that vary most.
func cluster(steps []step, most int) [][]step {
	if requestsIn(steps) < leastRequests {
		return nil
	}
	// Steps that differ by less than this share are one load. Two groups are still needed for a check.
	const alike = 0.05
	groups := [][]step{steps}
	for len(groups) < most {
		best, at := cut{}, -1
		for i, group := range groups {
			for _, coordinate := range coordinates {
				c := cutAtMean(group, coordinate)
				if isWorthIt := c.deviation > alike || len(groups) == 1; c.deviation > best.deviation && isWorthIt {
					best, at = c, i
				}
			}
		}
		if at < 0 {
			break
		}
		groups = slices.Replace(groups, at, at+1, best.below, best.above)
	}
	return groups
}

type cut struct {
	below, above []step
	// deviation is that of the coordinate before the cut, or 0 if a side has too few requests.
	deviation float64
}

func cutAtMean(steps []step, coordinate func(step) float64) (c cut) {
	values, weights := make([]float64, len(steps)), make([]float64, len(steps))
	for i, s := range steps {
		values[i], weights[i] = coordinate(s), finished(s.Tally)
	}
	mean, deviation := stat.PopMeanStdDev(values, weights)
	c.below, c.above = partition(steps, func(s step) bool { return coordinate(s) < mean })
	if min(requestsIn(c.below), requestsIn(c.above)) >= leastRequests {
		c.deviation = deviation
	}
	return c
}

// observation describes what one engine did. It has only means, which unlike a histogram's percentiles are exact.
func (b *bin) observation(s forecast.Server, mix forecast.Traffic) forecast.Observation {
	o := forecast.Observation{Server: s, Traffic: mix, Seen: map[figure.Figure]float64{}}
	for _, signal := range []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.PrefillTime, catalog.E2E} {
		if mean, err := figure.Mean(signal).OfTally(&b.Tally); err == nil {
			o.Seen[figure.Mean(signal)] = mean.Value
		}
	}
	running := b.Gauges[catalog.RunningRequests].Integral / b.engineSeconds
	o.Seen[figure.Mean(catalog.RunningRequests)] = running
	// Random arrivals would make the number vary by its root. Clients that each wait for a reply hold it flat.
	isFlat := b.Gauges[catalog.RunningRequests].Max-running < math.Sqrt(running)/4
	if !b.isQueued && !isFlat {
		o.Traffic.Rate = b.rate()
		return o
	}
	// Behind a standing queue an engine works as in a closed loop, and a longer queue would add only waiting.
	// By Little's law, the time of a request in that loop tells the rate that the engine reached.
	o.Traffic.Streams = int(math.Ceil(running + min(queueOf(&b.Tally).Integral/b.engineSeconds, running)))
	o.Seen[figure.Mean(catalog.E2E)] = float64(o.Traffic.Streams) / b.rate()
	delete(o.Seen, figure.Mean(catalog.TTFT))
	return o
}
