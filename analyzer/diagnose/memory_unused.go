package diagnose

import (
	"slices"

	"gpubooster/internal/engine"
)

// memoryUnused finds engines that leave much of their GPUs' memory to nobody, whatever the traffic.
func memoryUnused(s *scene) *lead {
	const much = 0.7
	share := s.number(flagMemoryShare)
	isReported := slices.ContainsFunc(s.leads, func(l *lead) bool { return l.Change != nil && l.Change.Setting == flagMemoryShare })
	leavesMuch := share != 0 && share <= much && s.hasSpareMemory()
	wouldBeNews := !s.IsIncident && !isReported
	if !leavesMuch || !wouldBeNews || s.writesNoText() {
		return nil
	}
	return newLead(Finding{
		ID: "gpu_memory_unused", Kind: Note, Title: "The engine leaves much of the GPU's memory unused",
		Evidence: "It takes only " + percent(share) + " of it. The weights come first, so the rest would multiply the KV cache.",
		Change:   s.change(flagMemoryShare, plain(engine.DefaultMemoryShare)),
		Advice:   "Give it the memory, unless another process shares the GPU.",
		TradeOff: "Less margin against running out of memory.",
		Confirm:  "The KV cache that vLLM logs at start is larger.",
	}, s.all)
}
