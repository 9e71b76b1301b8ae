package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
	"gpubooster/internal/tally"
)

// deferredWaits finds first tokens that are late because requests wait for a KV transfer or for an adapter's slot.
// The engine counts both alike, so what the deployment has decides.
func deferredWaits(s *scene) *lead {
	waited := s.bottleneck(transferOrAdapter)
	if waited == nil || !s.delaysFirstTokens(waited) {
		return nil
	}
	evidence := fmt.Sprintf("On average %s requests on each engine were deferred, which was %s of the waiting.",
		report.Number(waited.load().mean(catalog.DeferredRequests)), percent(waited.seconds()/s.waits.seconds()))
	receivesKV := len(s.Group.Pools) > 1 || s.Counters[catalog.ExternalCachedTokens]+s.Counters[catalog.ExternalHits] > 0 || s.all.mean(catalog.LoggedExternalHitRate) > 0
	if receivesKV && s.known[flagLoRA] != engine.On {
		return s.blameWaits(Finding{
			ID: "kv_transfers_slow", Title: "Requests waited for their KV cache to arrive", Evidence: evidence,
			Advice:  "Check the path of the transfers: RDMA in place of TCP between pools, and for a second tier its disk, its network and the NUMA node of its memory.",
			Confirm: "Deferred requests fall to about none, and first tokens come sooner.",
		}, waited)
	}
	proposed := "the number of adapters in use at once"
	if slots := s.number(flagMaxLoRAs); slots > 0 {
		proposed = plain(4 * slots)
	}
	return s.blameWaits(Finding{
		ID: "lora_slots", Title: "Requests waited for a slot for their LoRA adapter", Evidence: evidence + " Nothing shows a KV transfer, the other usual reason.",
		Change:   s.change(flagMaxLoRAs, proposed),
		Advice:   "Let a batch hold more adapters, or route each adapter to its own replicas.",
		TradeOff: "Each slot takes GPU memory from the KV cache.",
		Confirm:  "Deferred requests fall to about none.",
	}, waited)
}

// transfersFail finds KV transfers between pools that failed. Each fails its request, or has its prompt computed again.
func transfersFail(s *scene) *lead {
	held := s.where(func(t *tally.Tally) bool { return t.Counters[catalog.FailedTransfers] > 0 })
	failed := held.Counters[catalog.FailedTransfers]
	if failed < enoughBadEvents {
		return nil
	}
	l := s.blame(Finding{
		ID: "kv_transfers_fail", Title: "KV transfers between the pools failed", Evidence: whole(failed) + " transfers failed.",
		Advice:  "Read NIXL's errors in the decode pods' logs. Check the network between the pools, and whether prefill pods restart or free their blocks too early.",
		Confirm: "No further transfer fails.",
	}, held, slowness|failures)
	l.Kind, l.Harm = Fault, l.Harm+latentHarm
	return l
}
