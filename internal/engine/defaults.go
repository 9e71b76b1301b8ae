package engine

import "strings"

// DefaultMemoryShare is vLLM's --gpu-memory-utilization, unless its KV cache is extensible.
const DefaultMemoryShare = 0.92

// DefaultLimits returns the --max-num-seqs and --max-num-batched-tokens that "vllm serve" chooses on a GPU.
func DefaultLimits(gpuName string, memoryBytes int64) (sequences, batchedTokens int) {
	switch {
	case memoryBytes >= 160*gib:
		return 1024, 16384
	case memoryBytes >= 70*gib && !strings.Contains(strings.ToLower(gpuName), "a100"):
		return 1024, 8192
	default:
		return 256, 2048
	}
}
