package diagnose

import (
	"math"

	"gpubooster/internal/catalog"
)

const idKVOvercommitted = "kv_overcommitted"

// kvOvercommitted finds more requests running than their tokens have room for.
// Running fewer lengthens the queue, so it is advised only where first tokens
// are still on time.
func kvOvercommitted(s *scene) *lead {
	held := s.kvPressure()
	if held == nil || !held.isThrashing() || s.suffers(slowStart) || !s.suffers(slowTokens) {
		return nil
	}
	fits := math.Floor(0.75 * held.mean(catalog.RunningRequests))
	if !(fits >= 2) {
		return nil
	}
	return s.blameKV(Finding{
		ID: idKVOvercommitted, Title: "too many run at once",
		Change:   s.change(flagMaxSeqs, plain(fits)),
		Advice:   "Run no more than three quarters of the requests that filled the cache, so that none is preempted and computed again.",
		TradeOff: "A longer queue and a later first token. If that objective has no slack, add replicas instead.",
	}, held)
}
