package figure

import (
	"testing"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

type counters = map[*catalog.Signal]float64

func stepsOf(all ...counters) (steps []tally.Tally) {
	for _, c := range all {
		t := tally.Tally{Counters: c}
		Derive(&t)
		steps = append(steps, t)
	}
	return steps
}

func TestFailuresThatMissTheTapAreTrafficToo(t *testing.T) {
	for seen, want := range map[float64]float64{0: 0.5, 100: 1} {
		tap := ChooseSources(stepsOf(counters{
			catalog.Requests: 100, catalog.HTTPRequests: 200, catalog.HTTPErrors: 100, catalog.TapRequests: 100 + seen, catalog.TapServed: 100, catalog.TapErrors: seen,
		}), time.Hour)
		if tap.TapShare != want || tap.SeesAll != (want == 1) {
			t.Errorf("a tap that saw %g of 100 5xx replies is %+v", seen, tap)
		}
	}
}

func TestEachChoiceIsARequestToTheEngine(t *testing.T) {
	tap := ChooseSources(stepsOf(counters{catalog.Requests: 46, catalog.TapRequests: 23, catalog.TapServed: 23, catalog.TapExtraChoices: 23}), time.Hour)
	if tap.TapShare != 1 || !tap.SeesAll {
		t.Errorf("a tap that saw every request is %+v", tap)
	}
}

func TestAFailureThatBothSeeCountsOnceAndOneThatEitherSeesCounts(t *testing.T) {
	step := func(atEngine, atTap float64) counters {
		return counters{catalog.HTTPRequests: 1000, catalog.HTTPErrors: atEngine, catalog.TapRequests: 1000, catalog.TapErrors: atTap}
	}
	// The first ten are scraped in different steps. Then the tap alone sees 30, and the engine alone 5.
	steps := stepsOf(step(10, 0), step(0, 10), step(0, 0), step(0, 30), step(0, 0), step(5, 0))
	ChooseSources(steps, time.Hour).Apply(steps)
	if got := ErrorRatio.Events(new(tally.Sum(steps)), 0); got != (Events{Exactly(45), 6000}) {
		t.Errorf("got %+v", got)
	}
}

func TestAShortQueueLeavesTheRestOfTheRangeExact(t *testing.T) {
	calm := counters{catalog.PromptTokens: 99_000, catalog.PrefixLookups: 99_000, catalog.PrefixHits: 49_500}
	queued := tally.Tally{Counters: counters{catalog.PromptTokens: 1000, catalog.PrefixLookups: 400_000, catalog.PrefixHits: 100_000}}
	queued.AddGauge(catalog.WaitingRequests, tally.Gauge{Integral: 9, Seconds: 1, Max: 9})
	Derive(&queued)
	if got, err := CacheHitRatio.OfTally(new(tally.Sum(append(stepsOf(calm), queued)))); err != nil || got.Lower != 0.495 || got.Upper != 0.505 {
		t.Errorf("got %v, %v", got, err)
	}
}
