package sim

import (
	"math"
	"strings"
	"testing"
)

func TestKVCapacity(t *testing.T) {
	// (0.92 x 79.5 GiB - 4 GiB) a GPU, less 32 GB of weights, in blocks of 4 MiB.
	c := DefaultConfig()
	wantEqual(t, "blocks on one GPU", c.gpuBlocks(), 10070)
	c.TensorParallelSize = 2
	wantEqual(t, "blocks on two", c.gpuBlocks(), 27770)
	c.KVCacheDType = KVCacheFP8
	wantEqual(t, "blocks on two in fp8", c.gpuBlocks(), 55540)
}

func TestInvalidConfigNamesItsFlag(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"--served-model-name":       func(c *Config) { c.ServedModelName = "\xff" },
		"--max-num-seqs is":         func(c *Config) { c.MaxNumSeqs = 0 },
		"--max-num-batched-tokens":  func(c *Config) { c.MaxNumBatchedTokens = 255 },
		"--max-model-len is":        func(c *Config) { c.MaxModelLen = 1 },
		"--block-size":              func(c *Config) { c.BlockSize = 0 },
		"--gpu-memory-utilization":  func(c *Config) { c.GPUMemoryUtilization = math.NaN() },
		"--num-gpu-blocks-override": func(c *Config) { c.NumGPUBlocksOverride = -1 },
		"--tensor-parallel-size":    func(c *Config) { c.TensorParallelSize = 3 },
		"--kv-cache-dtype":          func(c *Config) { c.KVCacheDType = "int4" },
		"--kv-offloading-size":      func(c *Config) { c.KVOffloadingSize = math.Inf(1) },
		"no available memory":       func(c *Config) { c.GPUMemoryUtilization = 0.3 },
		"available KV cache (160 ":  func(c *Config) { c.NumGPUBlocksOverride = 10 },
	} {
		c := DefaultServerConfig()
		spoil(&c.Config)
		if _, err := NewServer(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
