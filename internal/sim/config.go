package sim

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"gpubooster/internal/engine"
)

// KVCacheDType is the number format of the KV cache.
type KVCacheDType string

// The values of --kv-cache-dtype that the simulator models.
const (
	KVCacheAuto KVCacheDType = "auto" // Two bytes a value.
	KVCacheFP8  KVCacheDType = "fp8"  // One byte a value.
)

// Config holds the settings of one engine. Each plain field is the vLLM flag of
// the same name. Start from [DefaultConfig]; the zero value is not valid.
type Config struct {
	ServedModelName      string
	MaxNumSeqs           int
	MaxNumBatchedTokens  int
	MaxModelLen          int
	BlockSize            int
	GPUMemoryUtilization float64
	// NumGPUBlocksOverride, unless 0, replaces the number of KV blocks that
	// follows from GPU memory.
	NumGPUBlocksOverride int
	EnablePrefixCaching  bool
	TensorParallelSize   int
	KVCacheDType         KVCacheDType
	// KVOffloadingSize is the size of the external tier in GiB, over all
	// ranks. At 0 there is none.
	KVOffloadingSize float64
	// LMCache is an external tier in place of that one.
	LMCache LMCache
	// LongPrefillTokenThreshold, unless 0, limits one prompt's tokens in a step.
	LongPrefillTokenThreshold int
	EnforceEager              bool
	Speculation               Speculation
}

// Speculation holds the settings of speculative decoding. The zero value is none.
type Speculation struct {
	// Tokens is the length of a draft: num_speculative_tokens.
	Tokens int
	// Acceptance is the chance that a draft token is right, if those before it were.
	Acceptance float64
}

const maxDraftTokens = 64

func (s Speculation) validate() error {
	switch {
	case s.Tokens < 0 || s.Tokens > maxDraftTokens:
		return fmt.Errorf("--num-speculative-tokens is %d; it must be from 0 to %d", s.Tokens, maxDraftTokens)
	case !(s.Acceptance >= 0 && s.Acceptance <= 1):
		return fmt.Errorf("--draft-acceptance is %g; it must be from 0 to 1", s.Acceptance)
	}
	return nil
}

// DefaultConfig returns an engine on one GPU with no external tier.
func DefaultConfig() Config {
	return Config{
		ServedModelName:      "sim-32b",
		MaxNumSeqs:           256,
		MaxNumBatchedTokens:  8192,
		MaxModelLen:          32768,
		BlockSize:            16,
		GPUMemoryUtilization: engine.DefaultMemoryShare,
		EnablePrefixCaching:  true,
		TensorParallelSize:   1,
		KVCacheDType:         KVCacheAuto,
	}
}

// maxOffloadingGiB is far beyond any host, and keeps block counts in range.
const maxOffloadingGiB = 1 << 20

// validate refuses what vLLM refuses at start. The scheduler relies on two of
// its rules: the token budget covers every running request, and a request of
// the greatest length fits in an empty KV cache.
func (c Config) validate() error {
	switch {
	case c.ServedModelName == "" || !utf8.ValidString(c.ServedModelName):
		return errors.New("--served-model-name must be UTF-8 and not empty")
	case c.MaxNumSeqs < 1:
		return fmt.Errorf("--max-num-seqs is %d; it must be at least 1", c.MaxNumSeqs)
	case c.MaxNumBatchedTokens < c.MaxNumSeqs:
		return fmt.Errorf("--max-num-batched-tokens (%d) must be at least --max-num-seqs (%d)", c.MaxNumBatchedTokens, c.MaxNumSeqs)
	case c.MaxModelLen < 2:
		return fmt.Errorf("--max-model-len is %d; it must be at least 2", c.MaxModelLen)
	case c.BlockSize < 1:
		return fmt.Errorf("--block-size is %d; it must be at least 1", c.BlockSize)
	case !(c.GPUMemoryUtilization > 0 && c.GPUMemoryUtilization <= 1):
		return fmt.Errorf("--gpu-memory-utilization is %g; it must be above 0 and at most 1", c.GPUMemoryUtilization)
	case c.NumGPUBlocksOverride < 0:
		return fmt.Errorf("--num-gpu-blocks-override is %d; it must not be negative", c.NumGPUBlocksOverride)
	case c.TensorParallelSize < 1 || modelKVHeads%c.TensorParallelSize != 0:
		return fmt.Errorf("the model's %d KV heads must be divisible by tensor parallel size; --tensor-parallel-size is %d", modelKVHeads, c.TensorParallelSize)
	case c.KVCacheDType != KVCacheAuto && c.KVCacheDType != KVCacheFP8:
		return fmt.Errorf("--kv-cache-dtype is %q; it must be %s or %s", c.KVCacheDType, KVCacheAuto, KVCacheFP8)
	case !(c.KVOffloadingSize >= 0 && c.KVOffloadingSize <= maxOffloadingGiB):
		return fmt.Errorf("--kv-offloading-size is %g; it must be from 0 to %d GiB", c.KVOffloadingSize, maxOffloadingGiB)
	case c.LongPrefillTokenThreshold < 0:
		return fmt.Errorf("--long-prefill-token-threshold is %d; it must not be negative", c.LongPrefillTokenThreshold)
	case c.gpuBlocks() < 1:
		return errors.New("no available memory for the cache blocks; raise --gpu-memory-utilization or --tensor-parallel-size")
	case c.gpuBlocks()*c.BlockSize < c.MaxModelLen:
		return fmt.Errorf("--max-model-len (%d) is larger than the available KV cache (%d tokens); lower it or give the cache more memory", c.MaxModelLen, c.gpuBlocks()*c.BlockSize)
	}
	return errors.Join(c.LMCache.validate(c), c.Speculation.validate())
}
