package main

import (
	"errors"
	"slices"

	"gpubooster/internal/forecast"
	"gpubooster/loadtest"
	"gpubooster/loadtest/projection"
	"gpubooster/loadtest/trace"
)

// replayLevels returns the traffic of a trace at each level: at a multiple of its pace, or from some streams.
func replayLevels(path string, load *loadFlags) (replays []projection.Level, err error) {
	levels, err := load.levels(true)
	if err != nil {
		return nil, err
	}
	isUnmodelled := func(l loadtest.Level) bool {
		return l.Rate > 0 || l.Duration > 0 || l.TraceSpeed > 0 && l.Concurrency > 0
	}
	if slices.ContainsFunc(levels, isUnmodelled) {
		return nil, errors.New("a forecast of a trace takes --trace-speed, or --trace-speed 0 with --concurrency, and no --rate or --duration")
	}
	t, err := trace.Read(path)
	if err != nil {
		return nil, err
	}
	whole := projection.Replay(t)
	for _, l := range levels {
		traffic := whole
		if l.Requests > 0 && l.Requests < len(whole.Replay) {
			traffic = forecast.Replaying(whole.Replay[:l.Requests])
		}
		if l.TraceSpeed > 0 {
			traffic = traffic.Times(l.TraceSpeed)
		} else {
			traffic.Streams, traffic.Rate, traffic.RampUp = l.Concurrency, 0, l.RampUp
		}
		replays = append(replays, projection.Level{Name: l.String(), Traffic: traffic})
	}
	return replays, nil
}
