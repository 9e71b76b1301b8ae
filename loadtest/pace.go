package loadtest

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"gpubooster/loadtest/workload"
)

// Arrivals is how an open loop spaces its sessions.
type Arrivals string

// The kinds of arrival.
const (
	Constant Arrivals = "constant"
	Poisson  Arrivals = "poisson"
	Bursty   Arrivals = "bursty" // Poisson arrivals of several sessions at once.
)

// A pacer gives the planned time of each session in turn, from the start.
type pacer func(workload.Session) time.Duration

// newPacer returns the pacer of one of count shards, which together keep to the
// whole level's pattern.
func newPacer(l Level, seed uint64, shard, count int) pacer {
	if l.TraceSpeed > 0 {
		return func(s workload.Session) time.Duration { return time.Duration(float64(s.At()) / l.TraceSpeed) }
	}
	rng, burst := rand.New(rand.NewPCG(seed, uint64(shard))), 1
	if l.Arrivals == Bursty {
		burst = l.BurstSize
	}
	seconds, n := float64(shard)/float64(count)/l.Rate, 0
	return func(workload.Session) time.Duration {
		switch {
		case n == 0:
		case l.Arrivals == Constant:
			seconds += 1 / l.Rate
		case n%burst == 0:
			seconds += rng.ExpFloat64() * float64(burst) / l.Rate
		}
		n++
		return time.Duration(l.onRamp(seconds) * float64(time.Second))
	}
}

// onRamp takes the second at which a session would be due at the level's first rate, and returns
// when it is due as that rate changes evenly to RampTo. Past the end the last rate holds.
func (l Level) onRamp(steady float64) float64 {
	if l.RampTo == 0 {
		return steady
	}
	length, sessions := l.Duration.Seconds(), steady*l.Rate
	if onRamp := (l.Rate + l.RampTo) / 2 * length; sessions >= onRamp {
		return length + (sessions-onRamp)/l.RampTo
	}
	// The sessions by time t are Rate × t + slope × t²/2.
	slope := (l.RampTo - l.Rate) / length
	rateThen := math.Sqrt(max(l.Rate*l.Rate+2*slope*sessions, 0))
	return 2 * sessions / (l.Rate + rateThen)
}

// think waits out the pause before a turn, and reports whether that was before ctx ended.
func think(ctx context.Context, s workload.Session, turn int) bool {
	return sleepUntil(ctx, time.Now().Add(s.Pause(turn)))
}

// sleepUntil reports whether the time came before ctx ended.
func sleepUntil(ctx context.Context, at time.Time) bool {
	if wait := time.Until(at); wait > 0 {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
