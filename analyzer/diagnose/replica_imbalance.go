package diagnose

import (
	"fmt"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/tally"
)

const idReplicaImbalance = "replica_imbalance"

// replicaImbalance finds a replica that serves far more than an even share. It is
// a fault only if that replica is also the slow one, as a larger one may take more.
func replicaImbalance(s *scene) *lead {
	const uneven = 1.5
	totals := map[*measure.Replica]*tally.Tally{}
	for _, r := range s.Group.Replicas {
		if r.Role != deployment.Prefill {
			totals[r] = new(r.Steps.Sum(s.all.steps...))
		}
	}
	// Replicas come and go, so each is due a share of the steps in which it served.
	due, together := map[*measure.Replica]float64{}, map[*measure.Replica]float64{}
	for _, i := range s.all.steps {
		serving, tokens := s.serving(i), s.Group.Steps[i].Counters[catalog.OutputTokens]
		for _, r := range serving {
			due[r], together[r] = due[r]+tokens/float64(len(serving)), together[r]+tokens
		}
	}
	var (
		hot   *measure.Replica
		times float64
	)
	for _, r := range s.Group.Replicas {
		if totals[r] == nil || together[r] < 1.5*due[r] || s.all.requests()*due[r] < enoughRequests*s.Counters[catalog.OutputTokens] {
			continue
		}
		own := totals[r].Counters[catalog.OutputTokens]
		if ratio := own / due[r] / (max(together[r]-own, 1) / (together[r] - due[r])); ratio > times {
			hot, times = r, ratio
		}
	}
	if times < uneven {
		return nil
	}
	share := min(totals[hot].Counters[catalog.OutputTokens]/together[hot], 1)
	f := Finding{
		ID: idReplicaImbalance, Kind: Note, Title: "One replica takes far more than its share", Replicas: []string{hot.Name},
		Evidence: fmt.Sprintf("%s put out %s of the tokens, where an even share is %s.", hot.Name, percent(share), percent(due[hot]/together[hot])),
		Advice:   "Route each request to the replica with the fewest in flight. Sticky sessions and long-lived connections often cause this.",
		TradeOff: "Requests that move away from their prefix lose cache hits.",
		Confirm:  "The replicas' token rates and latencies come close to one another.",
	}
	for _, latency := range []*catalog.Signal{catalog.TTFT, catalog.ITL} {
		own, all := totals[hot].Histograms[latency], s.Histograms[latency]
		if mean, others := own.Sum/own.Summed, (all.Sum-own.Sum)/(all.Summed-own.Summed); !s.M.Recorded && others > 0 && mean >= uneven*others {
			f.Evidence += fmt.Sprintf(" Its mean %s was %s, against %s on the others.", latency.Title, seconds(mean), seconds(others))
			return s.blame(f, s.all, slowness)
		}
	}
	return newLead(f, s.all)
}
