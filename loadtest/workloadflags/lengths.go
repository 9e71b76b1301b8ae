package workloadflags

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/forecast"
	"gpubooster/loadtest/workload"
)

// A tokenRange is a length, a range of them such as 819-1024, or a distribution
// such as lognormal:mean=1000,sd=800,max=8000. The zero value is a flag that was not given.
type tokenRange struct {
	least, most  int
	distribution workload.Distribution
	// isCut says that a distribution was given a min or a max.
	isCut bool
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *tokenRange) UnmarshalText(text []byte) error {
	if family, parameters, isDistribution := strings.Cut(string(text), ":"); isDistribution {
		if err := r.parseDistribution(workload.Family(family), parameters); err != nil {
			return fmt.Errorf("%q is not like lognormal:mean=1000,sd=800,max=8000: %w", text, err)
		}
		return nil
	}
	first, last := cutRange(string(text))
	least, leastErr := strconv.Atoi(first)
	most, mostErr := strconv.Atoi(last)
	if leastErr != nil || mostErr != nil || least < 1 || most < least {
		return fmt.Errorf("%q is not a number of tokens above 0, a range like 819-1024, or a distribution like normal:mean=1000,sd=200", text)
	}
	*r = tokenRange{least: least, most: most}
	return nil
}

// cutRange returns the ends of a range, or one value twice.
func cutRange(text string) (first, last string) {
	if first, last, isRange := strings.Cut(text, "-"); isRange {
		return first, last
	}
	return text, text
}

func (r *tokenRange) parseDistribution(family workload.Family, parameters string) error {
	*r = tokenRange{distribution: workload.Distribution{Family: family}}
	for parameter := range strings.SplitSeq(parameters, ",") {
		var err error
		switch name, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); name {
		case "mean":
			r.distribution.Mean, err = strconv.ParseFloat(value, 64)
		case "sd":
			r.distribution.Deviation, err = strconv.ParseFloat(value, 64)
		case "min":
			r.least, err = strconv.Atoi(value)
		case "max":
			r.most, err = strconv.Atoi(value)
		default:
			return fmt.Errorf("expected mean, sd, min or max, found %q", name)
		}
		if err != nil {
			return fmt.Errorf("expected a number in %q", parameter)
		}
	}
	if err := r.distribution.Check(); err != nil {
		return err
	}
	r.isCut = r.least != 0 || r.most != 0
	r.least, r.most = cmp.Or(r.least, 1), cmp.Or(r.most, r.distribution.UsualMost())
	if mean := r.distribution.Mean; r.least < 1 || mean < float64(r.least) || mean > float64(r.most) {
		return errors.New("expected a min above 0, and the mean between min and max")
	}
	return nil
}

// or returns the range, or one length if none was given.
func (r tokenRange) or(tokens int) tokenRange {
	return cmp.Or(r, tokenRange{least: tokens, most: tokens})
}

// forecastLengths returns the lengths as a forecast has them, if it can.
func (r tokenRange) forecastLengths() (forecast.Lengths, error) {
	switch d := r.distribution; {
	case d.Family == "":
		return forecast.Between(r.least, r.most), nil
	case d.Family == workload.LogNormal && !r.isCut:
		return forecast.Lengths{Mean: d.Mean, Spread: d.LogDeviation()}, nil
	default:
		return forecast.Lengths{}, errors.New("a forecast takes a length, a range, or a lognormal distribution with no min or max")
	}
}

// A pauseRange is a duration, or a range of them such as 1s-5s.
type pauseRange workload.ThinkTime

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *pauseRange) UnmarshalText(text []byte) error {
	first, last := cutRange(string(text))
	least, leastErr := time.ParseDuration(first)
	most, mostErr := time.ParseDuration(last)
	if leastErr != nil || mostErr != nil || most < least {
		return fmt.Errorf("%q is not a duration like 2s, or a range like 1s-5s", text)
	}
	*r = pauseRange{Least: least, Most: most}
	return nil
}
