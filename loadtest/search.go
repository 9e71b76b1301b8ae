package loadtest

import (
	"cmp"
	"math"
	"strconv"
)

// searchPrecision is the share of the load to which a search narrows it down.
const searchPrecision = 0.05

// SearchStart is the concurrency at which a search begins unless it is told. With fewer streams
// the samples of a percentile take longest to gather, and few servers need to be tried there.
const SearchStart = 8

// ForSearch gives a level with no end of its own the least that can settle a p95. A closed loop
// gets one request a stream for its ramp-up and one and a half for its steady part. It does not wait
// for the last ones, whose first tokens and gaps count all the same.
func (l Level) ForSearch() Level {
	const samples = 20
	switch {
	case l.Duration > 0:
	case l.isOpenLoop():
		l.Requests = max(l.Requests, 10*l.Concurrency, cmp.Or(l.Requests, max(2*samples, int(30*l.Rate))))
	case !l.Spread:
		// The requests at the start must not be most of the samples.
		l.Requests = max(cmp.Or(l.Requests, 2*samples), 10*l.Concurrency)
	default:
		l.Requests = max(l.Requests, l.Concurrency+max(3*l.Concurrency/2, samples))
		l.SkipsDrain = true
	}
	return l
}

// Search looks for the highest load that passes, by doubling from start and then
// halving the gap. It varies the rate if start has one, and else the concurrency.
// It returns the highest level that passed, if any, and stops at try's first error.
func Search(start Level, try func(Level) (passed bool, err error)) (best *Level, err error) {
	byRate := start.Rate > 0
	load, least := float64(start.Concurrency), 1.0
	if byRate {
		load, least = start.Rate, start.Rate/8
	}
	for passes, fails := 0.0, math.Inf(1); load >= least && load <= MaxStreams && load > passes && fails-passes > searchPrecision*passes; {
		level := start
		if byRate {
			level.Rate = load
		} else {
			level.Concurrency = int(load)
		}
		passed, err := try(level)
		switch {
		case err != nil:
			return best, err
		case passed:
			passes, best = load, &level
		default:
			fails = load
		}
		if load = min(2*load, (passes+fails)/2); byRate {
			load, _ = strconv.ParseFloat(strconv.FormatFloat(load, 'g', 3, 64), 64)
		} else {
			load = math.Floor(load)
		}
	}
	return best, nil
}
