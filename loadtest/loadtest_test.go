package loadtest

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
)

func TestSearchFindsTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit, start := rapid.IntRange(0, 5000).Draw(t, "limit"), Level{Concurrency: rapid.IntRange(1, 64).Draw(t, "start")}
		if rapid.Bool().Draw(t, "by rate") {
			start = Level{Rate: 1}
		}
		tries := 0
		best, err := Search(start, func(l Level) (bool, error) {
			tries++
			return float64(l.Concurrency)+l.Rate <= float64(limit), nil
		})
		if err != nil || (best == nil) != (limit == 0) || tries > 20 {
			t.Fatal(best, err, tries)
		}
		if best != nil {
			if load := float64(best.Concurrency) + best.Rate; load > float64(limit) || load < float64(limit)/1.051 {
				t.Errorf("found %s", best)
			}
		}
	})
}

func TestArrivalsKeepTheRateAndDifferInSpread(t *testing.T) {
	// The variance of a gap over its squared mean: 2b - 1 for bursts of b.
	for arrivals, spread := range map[Arrivals]float64{Constant: 0, Poisson: 1, Bursty: 7} {
		const n = 100_000
		pace := newPacer(Level{Rate: 50, Arrivals: arrivals, BurstSize: 4}, 1, 0, 1)
		last, squares := pace(nil), 0.0
		for range n {
			at := pace(nil)
			last, squares = at, squares+math.Pow((at-last).Seconds()*50, 2)
		}
		if rate, got := n/last.Seconds(), squares/n-1; math.Abs(rate-50) > 1 || math.Abs(got-spread) > 0.05*spread+0.01 {
			t.Errorf("%s: %g a second with spread %g, want 50 and %g", arrivals, rate, got, spread)
		}
	}
}

func TestShardsAddUpToTheLevel(t *testing.T) {
	var sum Level
	for i := range 3 {
		part, err := Level{Concurrency: 10, Requests: 101, Rate: 6}.share(&result.Shard{Index: i, Count: 3})
		if err != nil {
			t.Fatal(err)
		}
		sum = Level{Concurrency: sum.Concurrency + part.Concurrency, Requests: sum.Requests + part.Requests, Rate: sum.Rate + part.Rate}
	}
	if sum != (Level{Concurrency: 10, Requests: 101, Rate: 6}) {
		t.Errorf("%+v", sum)
	}
}

func TestLeastLoadedAvoidsTheBusyServer(t *testing.T) {
	r := newRouter(LeastLoaded, 3)
	busy := r.pick("")
	for range 10 {
		next := r.pick("")
		if r.done(next); next == busy {
			t.Fatal("picked the busy server")
		}
	}
}

func TestClientLimited(t *testing.T) {
	for name, c := range map[string]struct {
		attempt attempt
		run     result.Run
	}{
		"late":        {attempt: attempt{late: time.Second}},
		"behind":      {attempt: attempt{Exchange: client.Exchange{Behind: time.Second}}},
		"descriptors": {run: result.Run{Failures: map[string]*result.Failure{string(client.ClientFault): {Count: 1}}}},
		"":            {attempt: attempt{late: time.Millisecond}},
	} {
		var s strain
		s.add(&c.attempt)
		s.add(&c.attempt)
		if got := s.verdict(&c.run); (got == "") != (name == "") {
			t.Errorf("%s: %q", name, got)
		}
	}
}
