package diagnose

import (
	"fmt"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

const idSequenceCap = "sequence_cap"

// sequenceCap finds a queue behind a flat number of running requests, while the
// KV cache and the token gaps have room for more.
func sequenceCap(s *scene) *lead {
	queued := s.where(hasQueue)
	limit := queued.Gauges[catalog.RunningRequests].Max
	held := s.where(func(t *tally.Tally) bool { return hasQueue(t) && t.Gauges[catalog.RunningRequests].Max == limit })
	set, kv := s.number(flagMaxSeqs), kvOf(&held.Tally)
	isFlat := len(held.steps) >= 3 && len(held.steps) >= len(queued.steps)*3/4 && held.mean(catalog.RunningRequests) >= 0.8*limit
	if !s.suffers(slowStart) || s.suffers(slowTokens) || !s.slow.isQueueing() || !isFlat || set > 0 && set != limit || !(kv > 0 && kv <= 0.7) {
		return nil
	}
	return s.blame(Finding{
		ID: idSequenceCap, Title: "Requests queued behind the limit on running requests",
		Evidence: fmt.Sprintf("While requests waited, the number running was flat at %s and KV cache use was at most %s.%s", whole(limit), percent(kv), describeLoad(held)),
		Change:   &Change{Setting: flagMaxSeqs, Current: plain(limit), Proposed: plain(math.Ceil(limit * min(2, fullKV/kv)))},
		Advice:   "Let more requests run at once; the KV cache has room for them.",
		TradeOff: "Slower tokens for each request, and more KV cache in use.",
		Confirm:  "Running requests pass " + whole(limit) + ", the queue empties, and token gaps still meet their objective.",
	}, held, slowStart)
}
