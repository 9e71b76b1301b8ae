package diagnose

import (
	"math"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/tally"
)

const (
	// fullKV leaves no room for a long prompt.
	fullKV = 0.9
	// thrashing is the preemptions a request beyond which they matter by themselves.
	thrashing = 0.01
	// usualMemoryShare is vLLM's default, and the most that is proposed.
	usualMemoryShare = 0.92
	spareMemoryShare = 0.85
)

// kvPressure returns the steps in which a full KV cache held requests up, or nil.
// A full cache with no queue and no preemption is a busy, healthy server.
func (s *scene) kvPressure() *stretch {
	held := s.where(func(t *tally.Tally) bool {
		return kvOf(t) >= fullKV && (hasQueue(t) || t.Counters[catalog.Preemptions] > 0)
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
	f.Confirm = "At the same load, KV cache use stays under " + percent(fullKV) + " and preemptions stop."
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
