package resultfile

import (
	"strconv"
	"strings"

	"gpubooster/loadtest/result"
)

// How many of a unit make a second.
const seconds, milliseconds = 1, 1000

// A distribution collects the statistics that a tool gives of one latency.
type distribution struct{ result.Latency }

// isStatistic reports whether set takes a name.
func isStatistic(name string) bool {
	_, isPercentile := percentage(name)
	return isPercentile || name == "mean" || name == "avg" || name == "std" || name == "std_dev"
}

func percentage(name string) (float64, bool) {
	if name == "median" {
		return 50, true
	}
	number, found := strings.CutPrefix(name, "p")
	p, err := strconv.ParseFloat(number, 64)
	return p, found && err == nil && p > 0 && p <= 100
}

// set takes a statistic such as "mean", "median" or "p99.9", in seconds.
func (d *distribution) set(name string, value *float64) {
	switch p, isPercentile := percentage(name); {
	case value == nil:
	case isPercentile:
		if d.Percentiles == nil {
			d.Percentiles = map[float64]float64{}
		}
		d.Percentiles[p] = *value
	case name == "mean" || name == "avg":
		d.Mean = value
	case name == "std" || name == "std_dev":
		d.Deviation = value
	}
}

// latency returns nil if nothing but zeros was set: tools write those for a
// latency without samples.
func (d *distribution) latency() *result.Latency {
	highest := orZero(d.Mean)
	for _, v := range d.Percentiles {
		highest = max(highest, v)
	}
	if highest == 0 {
		return nil
	}
	return &d.Latency
}

// addStatistics sets those of o whose keys are a statistic and then the suffix.
func (d *distribution) addStatistics(o object, suffix string, perSecond float64) *distribution {
	for _, key := range o.keys() {
		if name, found := strings.CutSuffix(key, suffix); found && isStatistic(name) {
			d.set(name, over(o.number(key), perSecond))
		}
	}
	return d
}
