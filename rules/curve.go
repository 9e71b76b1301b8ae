package rules

import (
	"fmt"
	"math"
	"strings"

	"gpubooster/internal/promql"
)

// A curve gives a series' value at each minute, or NaN while it is gone.
type curve func(minute int) float64

var gone = steady(math.NaN())

func steady(v float64) curve         { return func(int) float64 { return v } }
func rising(perMinute float64) curve { return func(m int) float64 { return perMinute * float64(m) } }

// burst rises only between two minutes.
func burst(perMinute float64, first, last int) curve {
	return func(m int) float64 { return perMinute * float64(min(max(m, first), last)-first) }
}

// from shifts c up by a start value.
func (c curve) from(start float64) curve { return func(m int) float64 { return start + c(m) } }

// until follows c and, from the given minute, next from its beginning.
func (c curve) until(minute int, next curve) curve {
	return func(m int) float64 {
		if m < minute {
			return c(m)
		}
		return next(m - minute)
	}
}

// String writes the curve in promtool's notation, where "a+bxn" stands for a and
// n steps of b.
func (c curve) String() string {
	var runs []string
	for start := 0; start <= storyMinutes; {
		if math.IsNaN(c(start)) {
			if start == 0 || !math.IsNaN(c(start-1)) {
				runs = append(runs, "stale")
			} else {
				runs = append(runs, "_")
			}
			start++
			continue
		}
		step, end := c(start+1)-c(start), start
		for end < storyMinutes && step >= 0 && math.Abs(c(end+1)-c(end)-step) <= 1e-9*step {
			end++
		}
		if end == start {
			runs = append(runs, promql.Number(c(start)))
		} else {
			runs = append(runs, fmt.Sprintf("%s+%sx%d", promql.Number(c(start)), promql.Number(step), end-start))
		}
		start = end + 1
	}
	return strings.TrimRight(strings.Join(runs, " "), "_ ")
}
