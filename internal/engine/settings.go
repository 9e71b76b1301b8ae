package engine

import (
	"fmt"
	"math"
	"strings"
)

const (
	gib      = 1 << 30
	maxRanks = 1 << 16
)

// FitContext is the Settings.Context that lets vLLM choose the longest one that fits.
const FitContext = -1

// Settings are the flags of "vllm serve" that decide how it uses GPUs. A number that
// is 0, and a text that is empty, is not set.
type Settings struct {
	Parallelism
	// DeviceIDs holds the entries of --device-ids.
	DeviceIDs []string
	// MayLeaveHost is true if some of the GPUs can be on other hosts.
	MayLeaveHost bool

	MemoryShare float64
	// KVCacheBytes is the size of each GPU's KV cache. It overrides MemoryShare.
	KVCacheBytes int64
	// OffloadBytes of each GPU's weights stay in host memory.
	OffloadBytes int64

	// Context is the longest sequence in tokens, or FitContext.
	Context                        int
	MaxSequences, MaxBatchedTokens int
	DType, KVDType, Quantization   string
	Speculates                     bool

	SecondTier SecondTier
	// CPUTierBytes is the size of vLLM's own second tier, for all GPUs of an engine together.
	CPUTierBytes int64
}

// Parallelism says how a model is spread over GPUs. Each size is at least 1.
type Parallelism struct {
	Tensor, Pipeline, Data int
	// PrefillContext takes further GPUs. DecodeContext splits the KV cache over those of Tensor.
	PrefillContext, DecodeContext int
	ExpertParallel                bool
}

// GPUCount returns the number of GPUs, which is that of ranks too.
func (p Parallelism) GPUCount() int { return p.Tensor * p.Pipeline * p.PrefillContext * p.Data }

// ReadSettings also checks ranges, which vLLM's parser does not.
func ReadSettings(fs Flags) (Settings, error) {
	n := Numbers{Flags: fs}
	s := Settings{
		Tensor:           n.Count("tensor-parallel-size", 1, maxRanks),
		Pipeline:         n.Count("pipeline-parallel-size", 1, maxRanks),
		Data:             n.Count("data-parallel-size", 1, maxRanks),
		PrefillContext:   n.Count("prefill-context-parallel-size", 1, 1<<10),
		DecodeContext:    n.Count("decode-context-parallel-size", 1, maxRanks),
		ExpertParallel:   fs.IsOn("enable-expert-parallel"),
		MemoryShare:      n.Real("gpu-memory-utilization", 0, 0.001, 1),
		KVCacheBytes:     int64(n.Count("kv-cache-memory-bytes", 0, 1<<50)),
		OffloadBytes:     int64(n.Real("cpu-offload-gb", 0, 0, 1<<20) * gib),
		Context:          FitContext,
		MaxSequences:     n.Count("max-num-seqs", 0, math.MaxInt32),
		MaxBatchedTokens: n.Count("max-num-batched-tokens", 0, math.MaxInt32),
		DType:            fs.Value("dtype"),
		KVDType:          fs.Value("kv-cache-dtype"),
		Quantization:     fs.Value("quantization"),
		Speculates:       fs.Mentions("speculative-config"),
		SecondTier:       fs.SecondTier(),
		CPUTierBytes:     int64(n.Real("kv-offloading-size", 0, 0, 1<<20) * gib),
	}
	if context := fs.Value("max-model-len"); context != "-1" && context != "auto" {
		s.Context = n.Count("max-model-len", 0, math.MaxInt32)
	}
	if fs.IsOn("device-ids") {
		s.DeviceIDs = strings.Split(strings.ReplaceAll(fs.Value("device-ids"), " ", ""), ",")
	}
	usesRay := fs.Value("distributed-executor-backend") == "ray" || fs.Value("data-parallel-backend") == "ray"
	hasRemoteRanks := fs.Mentions("data-parallel-size-local") || fs.Mentions("data-parallel-rank")
	s.MayLeaveHost = n.Count("nnodes", 1, maxRanks) > 1 || usesRay || hasRemoteRanks

	switch {
	case n.Err != nil:
		return s, n.Err
	case s.MaxBatchedTokens > 0 && s.MaxBatchedTokens < s.MaxSequences:
		return s, fmt.Errorf("--max-num-batched-tokens %d is below --max-num-seqs %d, and each sequence needs a token; raise the first or lower the second", s.MaxBatchedTokens, s.MaxSequences)
	case s.GPUCount() > maxRanks:
		return s, fmt.Errorf("the parallel sizes multiply to %d GPUs, and the limit is %d", s.GPUCount(), maxRanks)
	}
	return s, nil
}
