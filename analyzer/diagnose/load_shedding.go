package diagnose

import (
	"fmt"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

const idLoadShedding = "load_shedding"

// loadShedding finds failures that were mostly requests turned away by a limit on the queue.
func loadShedding(s *scene) *lead {
	held := s.troubled(failures)
	shed, failed := held.Counters[catalog.Rejections], figure.ErrorRatio.Events(&held.Tally, 0)
	if shed == 0 || shed < failed.Bad.Lower/2 {
		return nil
	}
	f := Finding{
		ID: idLoadShedding, Kind: Fault, Title: "The engines turned requests away because their queue was full", Harm: s.harm(held, failures),
		Evidence: fmt.Sprintf("%s of %s requests were shed.%s %s", whole(shed), whole(failed.All), describeLoad(held), s.describeMisses(held, failures)),
		Advice: "Cure the queue, or add replicas. If the demand comes in short bursts, raise --max-num-queued-reqs or --max-num-queued-tokens, " +
			"and have clients retry on another replica.",
		TradeOff: "With a longer queue, those requests get a late first token in place of an error.",
		Confirm:  "No request is shed at the same demand.",
	}
	// The limit counts running requests too, so it can shed load from an engine that has room for it.
	if limit := s.number(flagMaxQueued); limit > 0 && queueOf(&held.Tally).Mean() < 1 && held.Gauges[catalog.RunningRequests].Max >= limit/2 {
		const forBursts = 2
		admitted := max(1-shed/failed.All, 0.1)
		f.Title, f.Change = "The engines turned requests away although none waited", s.change(flagMaxQueued, plain(math.Ceil(forBursts*limit/admitted)))
		f.Advice = "The limit counts running requests too. Raise it above the number that the demand keeps in flight."
		f.TradeOff = "Slower tokens, and a queue if the engine cannot keep up."
	}
	return newLead(f, held)
}
