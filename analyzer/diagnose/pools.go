package diagnose

import (
	"fmt"
	"math"

	"gpubooster/internal/deployment"
)

// poolSaturated finds the one pool of a disaggregated deployment in which the requests waited.
func poolSaturated(s *scene) *lead {
	const nearlyAll = 0.75
	if len(s.Group.Pools) < 2 || !s.queueDelays() {
		return nil
	}
	queued := s.waits.where(func(w wait) bool { return w.reason != transferOrAdapter })
	for _, pool := range s.Group.Pools {
		own := queued.where(func(w wait) bool { return w.replica != nil && w.replica.Role == pool.Role })
		if len(own) == 0 || own.seconds() < nearlyAll*queued.seconds() {
			continue
		}
		size, other := float64(len(replicasOf(own))), deployment.Prefill
		if pool.Role == deployment.Prefill {
			other = deployment.Decode
		}
		return s.blameWaits(Finding{
			ID: string(pool.Role) + "_pool_saturated", Title: "The " + string(pool.Role) + " pool is saturated",
			Evidence: fmt.Sprintf("It had %s of the waiting.%s", percent(own.seconds()/queued.seconds()), describeLoad(own.load())),
			Change:   &Change{Setting: string(pool.Role) + " replicas", Current: plain(size), Proposed: plain(math.Ceil(1.5 * size))},
			Advice:   fmt.Sprintf("Move replicas to it from the %s pool if that has room, or add some.", other),
			TradeOff: "Less margin in the other pool, or more GPUs.",
			Confirm:  "Neither pool has a lasting queue.",
		}, own)
	}
	return nil
}
