package diagnose

import (
	"fmt"
	"math"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

const idSequenceCap = "sequence_cap"

// sequenceCap finds a queue behind the limit on running requests, while the KV cache has room for more.
func sequenceCap(s *scene) *lead {
	waited := s.bottleneck(sequenceSlots)
	if waited == nil || !s.queueDelays() {
		return nil
	}
	// Someone who set a limit on token gaps may have capped the batch to keep it.
	if slices.ContainsFunc(s.missed, func(o slo.Objective) bool { return o.Configured && s.troubleOf(o) == slowTokens }) {
		return nil
	}
	load := waited.load()
	limit, used := load.Gauges[catalog.RunningRequests].Max, load.mean(catalog.KVUsage)
	f := Finding{
		ID: idSequenceCap, Title: "Requests queued behind the limit on running requests",
		Evidence: fmt.Sprintf("For %s of the waiting, the number running was at %s.%s", percent(waited.seconds()/s.waits.seconds()), whole(limit), describeLoad(load)),
		Change:   &Change{Setting: flagMaxSeqs, Current: plain(limit), Proposed: plain(higherCap(limit, queueOf(&load.Tally).Max, used))},
		Advice:   "Let more requests run at once.",
		TradeOff: "Slower tokens for each request, and more KV cache in use.",
		Confirm:  "Running requests pass " + whole(limit) + ", the queue empties, and token gaps still meet their objective.",
	}
	if used > 0 {
		f.Evidence += " The KV cache had room: " + percent(used) + " was in use."
	}
	return s.blameWaits(f, waited)
}

// higherCap admits the queue, as far as the KV cache has room. A queue that grows without end overstates
// the demand, so one step goes no further than sixteen times the limit or vLLM's lowest default.
func higherCap(limit, queued, kvUsed float64) float64 {
	const lowestDefault = 256
	proposed := min(max(2*limit, limit+queued), 16*limit, max(2*limit, lowestDefault))
	if kvUsed > 0 {
		proposed = min(proposed, limit*fullKV/kvUsed)
	}
	return max(math.Floor(proposed), limit+1)
}
