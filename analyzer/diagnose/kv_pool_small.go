package diagnose

import (
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
)

const idKVPoolSmall = "kv_pool_small"

// kvPoolSmall finds KV pressure beside GPU memory that nothing uses.
func kvPoolSmall(s *scene) *lead {
	held := s.kvPressure()
	if held == nil || !s.hasSpareMemory() {
		return nil
	}
	evidence := " The engine takes only " + percent(s.number(flagMemoryShare)) + " of GPU memory."
	if used, absent := s.Figure(figure.GPUMemoryUtilization); absent == "" {
		evidence = " Only " + percent(used.Upper) + " of GPU memory was in use."
	}
	return s.blameKV(Finding{
		ID: idKVPoolSmall, Title: "GPU memory is left unused", Evidence: evidence,
		Change:   s.change(flagMemoryShare, plain(engine.DefaultMemoryShare)),
		Advice:   "Give the engine the spare GPU memory; all of it becomes KV cache.",
		TradeOff: "Less margin against running out of memory, and none for another process on the same GPUs.",
	}, held)
}
