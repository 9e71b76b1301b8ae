package diagnose

import (
	"math"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

const (
	// fullKV leaves no room for a long prompt.
	fullKV = 0.9
	// thrashing is the preemptions a request beyond which they matter by themselves.
	thrashing        = 0.01
	spareMemoryShare = 0.85
)

// kvPressure returns the steps in which a full KV cache held requests up, or nil.
// A full cache with no queue and no preemption is a busy, healthy server.
func (s *scene) kvPressure() *stretch {
	waited := s.waits.on(kvBlocks)
	if s.bottleneck(sequenceSlots) != nil && s.queueDelays() && waited.seconds() < blameShare*s.waits.seconds() {
		return nil // It filled now and then, but the queue has another cause.
	}
	full := s.stepsOf(waited).steps
	held := s.pick(func(i int) bool {
		step := &s.Group.Steps[i]
		return slices.Contains(full, i) || kvOf(step) >= fullKV && step.Counters[catalog.Preemptions] > 0
	})
	if held.isThrashing() || s.blame(Finding{}, held, slowness).Kind == Fault {
		return held
	}
	return nil
}

func (st *stretch) isThrashing() bool {
	n := st.Counters[catalog.Preemptions]
	return n >= enoughBadEvents && n >= thrashing*st.requests()
}

// blameKV completes a remedy for KV pressure with the evidence that all share.
func (s *scene) blameKV(f Finding, held *stretch) *lead {
	f.Title = "The KV cache was full and requests queued: " + f.Title
	if !hasQueue(&held.Tally) {
		f.Title = strings.Replace(f.Title, "queued", "were preempted", 1)
	}
	evidence := "KV cache use reached " + percent(kvOf(&held.Tally))
	if held.Has(catalog.Preemptions) {
		evidence += ", with " + report.Plural(int(math.Round(held.Counters[catalog.Preemptions])), "preemption")
	}
	f.Evidence = evidence + "." + describeLoad(held) + f.Evidence
	if f.ID != idKVEvictsPrefixes && s.couldUseATier() {
		f.Advice += " If conversations return, offloading to a second tier saves computing their evicted prefixes again."
	}
	f.Replicas = namesOf(replicasOf(s.waits.on(kvBlocks)))
	f.Confirm = "At the same load, KV cache use stays under " + percent(fullKV) + " and preemptions stop."
	if f.ID == idKVEvictsPrefixes || f.ID == idSecondTierTooSmall {
		f.Confirm = "At the same load, cache hits rise and more requests finish."
	}
	return s.blame(f, held, slowness)
}

// hasSpareMemory reports whether the engines leave GPU memory that nothing else uses.
func (s *scene) hasSpareMemory() bool {
	share := s.number(flagMemoryShare)
	used, absent := s.Figure(figure.GPUMemoryUtilization)
	if absent != "" {
		return share > 0 && share <= spareMemoryShare
	}
	// The mean over GPUs that may be another's proves nothing without the flag.
	return used.Upper <= spareMemoryShare+0.02 && share <= spareMemoryShare && (share > 0 || s.Group.GPUsJoined)
}

// hasByteKV reports whether the KV cache is known to have eight bits a value or fewer.
func (s *scene) hasByteKV() bool {
	return !slices.Contains([]string{"", "auto", "float16", "bfloat16"}, s.known[flagKVType])
}
