package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
)

// loadFlags say how much load there is.
type loadFlags struct {
	Concurrency []int             `placeholder:"N" help:"Open streams at each level, or with --rate their cap. Default: 1,4,8,16."`
	Requests    []int             `placeholder:"N" help:"Requests at each level, or at all. Default: 20,50,100,200 on the default levels, else ten a stream."`
	Duration    time.Duration     `help:"End each level after this long, such as 90s or 2m."`
	Rate        []float64         `placeholder:"PER_SECOND" help:"Start requests, or with --turns conversations, at these rates, whether or not the server keeps up."`
	RampTo      float64           `placeholder:"PER_SECOND" help:"Change the rate evenly from --rate to this one, over --duration."`
	Arrivals    loadtest.Arrivals `default:"poisson" enum:"constant,poisson,bursty" help:"Spacing at a rate: ${enum}."`
	BurstSize   int               `default:"8" help:"Requests in each burst."`
	TraceSpeed  float64           `default:"1" help:"Multiple of a trace's own pace; 0 ignores its times."`
	RampUp      *time.Duration    `placeholder:"DURATION" help:"Start the streams over this long, and judge the time in which all are open. 0s starts them together, and judges the whole run. Default: the time that a request takes."`
	Warmup      int               `placeholder:"N" help:"Requests to send before each level, and not record."`
	Search      bool              `help:"Find the highest concurrency, or with --rate the highest rate, that meets the service objectives."`
	Shard       string            `placeholder:"I/N" help:"Send part I, from 0, of a load that N machines share."`
	StartAt     string            `placeholder:"TIME" help:"When all shards begin, in RFC 3339."`
}

func (f *loadFlags) check() error {
	switch {
	case slices.ContainsFunc(f.Concurrency, func(n int) bool { return n < 1 }), slices.ContainsFunc(f.Requests, func(n int) bool { return n < 1 }),
		slices.ContainsFunc(f.Rate, func(r float64) bool { return !(r > 0) || math.IsInf(r, 1) }), f.BurstSize < 1:
		return errors.New("--concurrency, --requests, --rate and --burst-size must be above 0")
	case f.Duration < 0 || f.rampUp() < 0 || f.Warmup < 0 || !(f.TraceSpeed >= 0):
		return errors.New("--duration, --ramp-up, --warmup and --trace-speed must not be negative")
	case f.RampTo != 0 && !f.isWholeRamp():
		return errors.New("--ramp-to takes a rate above 0, with --rate and --duration, and without --search")
	case f.Shard == "" && slices.ContainsFunc(f.Concurrency, func(n int) bool { return n > loadtest.MaxStreams }):
		return fmt.Errorf("one process opens up to %d streams; spread more with --shard", loadtest.MaxStreams)
	}
	return nil
}

func (f *loadFlags) rampUp() time.Duration { return *cmp.Or(f.RampUp, new(time.Duration)) }

func (f *loadFlags) isWholeRamp() bool {
	isRate := f.RampTo > 0 && !math.IsInf(f.RampTo, 1)
	return isRate && len(f.Rate) > 0 && f.Duration > 0 && !f.Search
}

// levels lists what to run. trace says that the workload is one.
func (f *loadFlags) levels(trace bool) ([]loadtest.Level, error) {
	n := max(len(f.Concurrency), len(f.Requests), len(f.Rate), 1)
	for _, length := range []int{len(f.Concurrency), len(f.Requests), len(f.Rate)} {
		if length > 1 && length != n {
			return nil, errors.New("--concurrency, --requests and --rate each take one value, or one for every level")
		}
	}
	levels := make([]loadtest.Level, n)
	if len(f.Concurrency)+len(f.Requests)+len(f.Rate) == 0 && !trace && !f.Search {
		levels = loadtest.Ladder()
	}
	for i := range levels {
		l := &levels[i]
		l.Concurrency, l.Requests, l.Rate = cmp.Or(at(f.Concurrency, i), l.Concurrency), cmp.Or(at(f.Requests, i), l.Requests), at(f.Rate, i)
		l.Duration, l.RampUp, l.Warmup, l.Arrivals, l.BurstSize = f.Duration, f.rampUp(), f.Warmup, f.Arrivals, f.BurstSize
		l.Spread = f.RampUp == nil
		switch {
		case l.Rate > 0:
			l.RampTo = f.RampTo
		case trace && f.TraceSpeed > 0 && !f.Search:
			l.TraceSpeed = f.TraceSpeed
		case f.Search:
			l.Concurrency = cmp.Or(l.Concurrency, loadtest.SearchStart)
		default:
			l.Concurrency = max(l.Concurrency, 1)
		}
		if f.Duration > 0 && len(f.Requests) == 0 {
			l.Requests = 0
		}
	}
	isSharded := f.Shard != ""
	hasTooManyLevels := (f.Search || isSharded) && len(levels) > 1
	if hasTooManyLevels || f.Search && isSharded {
		return nil, errors.New("--search and --shard each take one level, and not each other; give one --concurrency or --rate")
	}
	return levels, nil
}

func at[T int | float64](values []T, i int) T {
	if len(values) == 0 {
		return 0
	}
	return values[min(i, len(values)-1)]
}

// sized gives an end to a level that has none.
func sized(l loadtest.Level, trace, search bool) loadtest.Level {
	switch {
	case search:
		return l.ForSearch()
	case l.Requests > 0 || l.Duration > 0 || trace:
	case l.Rate > 0:
		l.Requests = max(10, int(60*l.Rate))
	default:
		l.Requests = 10 * l.Concurrency
	}
	return l
}

func (f *loadFlags) shard() (*result.Shard, error) {
	if f.Shard == "" && f.StartAt == "" {
		return nil, nil
	}
	var s result.Shard
	if _, err := fmt.Sscanf(f.Shard+"\n", "%d/%d\n", &s.Index, &s.Count); err != nil || s.Index < 0 || s.Index >= s.Count {
		return nil, fmt.Errorf("--shard %q is not like 0/4; shards count from 0", f.Shard)
	}
	var err error
	if s.StartAt, err = time.Parse(time.RFC3339, f.StartAt); err != nil {
		return nil, errors.New("--shard needs --start-at, the same on every shard, like 2027-01-31T12:00:00Z")
	}
	return &s, nil
}
