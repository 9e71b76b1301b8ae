package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

// loadShedding finds failures that were mostly requests turned away by a limit on the queue.
func loadShedding(s *scene) *lead {
	held := s.troubled(failures)
	shed, failed := held.Counters[catalog.Rejections], figure.ErrorRatio.Events(&held.Tally, 0)
	if shed == 0 || shed < failed.Bad.Lower/2 {
		return nil
	}
	return newLead(Finding{
		ID: "load_shedding", Kind: Fault, Title: "The engines turned requests away because their queue was full", Harm: s.harm(held, failures),
		Evidence: fmt.Sprintf("%s of %s requests were shed.%s %s", whole(shed), whole(failed.All), describeLoad(held), s.describeMisses(held, failures)),
		Advice: "Cure the queue, or add replicas. If the demand comes in short bursts, raise --max-num-queued-reqs or --max-num-queued-tokens, " +
			"and have clients retry on another replica.",
		TradeOff: "With a longer queue, those requests get a late first token in place of an error.",
		Confirm:  "No request is shed at the same demand.",
	}, held)
}
