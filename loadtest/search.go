package loadtest

import (
	"math"
	"strconv"
)

// searchPrecision is the share of the load to which a search narrows it down.
const searchPrecision = 0.05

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
