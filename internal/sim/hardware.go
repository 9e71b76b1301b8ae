package sim

import (
	"time"

	"gpubooster/internal/perfmodel"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

// The simulated model is dense, with one-byte weights and grouped-query
// attention.
const (
	modelParameters = 32e9
	modelLayers     = 64
	modelKVHeads    = 8
	modelHeadSize   = 128
)

// The simulated GPU has the proportions of an H100. Its speeds are plausible
// round numbers, not measurements.
const (
	gpuMemoryBytes     = 80 * gib
	gpuReservedBytes   = 512 * mib // Kept by the driver.
	gpuActivationBytes = 4 * gib
	gpuBytesPerSecond  = 2.5e12
	gpuFLOPS           = 700e12
	hostBytesPerSecond = 25e9 // From the external tier to one GPU.
	stepOverhead       = 4 * time.Millisecond
	eagerOverhead      = 20 * time.Millisecond // Launching a step's kernels one by one.
	draftOverhead      = 2 * time.Millisecond  // One pass of the draft model.
)

// kvBytesPerToken is the size of one token's keys and values over all ranks.
func (c Config) kvBytesPerToken() float64 {
	const values = 2 * modelLayers * modelKVHeads * modelHeadSize
	if c.KVCacheDType == KVCacheFP8 {
		return values
	}
	return 2 * values
}

// claimedBytes is the memory that the engine takes on each GPU, busy or not.
func (c Config) claimedBytes() float64 {
	return c.GPUMemoryUtilization * (gpuMemoryBytes - gpuReservedBytes)
}

// gpuBlocks is the number of KV blocks that fit beside weights and activations.
func (c Config) gpuBlocks() int {
	if c.NumGPUBlocksOverride > 0 {
		return c.NumGPUBlocksOverride
	}
	return c.blocksIn(float64(c.TensorParallelSize)*(c.claimedBytes()-gpuActivationBytes) - modelParameters)
}

func (c Config) externalBlocks() int { return c.blocksIn(c.KVOffloadingSize * gib) }

func (c Config) blocksIn(bytes float64) int {
	return int(bytes / c.kvBytesPerToken() / float64(c.BlockSize))
}

// Scheduling returns the settings of the engine's scheduler.
func (c Config) Scheduling() perfmodel.Settings {
	return perfmodel.Settings{
		MaxSequences:         c.MaxNumSeqs,
		MaxBatchedTokens:     c.MaxNumBatchedTokens,
		LongPrefillThreshold: c.LongPrefillTokenThreshold,
		BlockSize:            c.BlockSize,
		KVBlocks:             c.gpuBlocks(),
		TierBlocks:           c.externalBlocks(),
		PrefixCaching:        c.EnablePrefixCaching,
		DraftTokens:          c.Speculation.Tokens,
		Acceptance:           c.Speculation.Acceptance,
		IsSimplified:         true,
	}
}

// Costs gives the time of a step as a linear function of its work.
func (c Config) Costs() perfmodel.Costs {
	gpus := float64(c.TensorParallelSize)
	costs := perfmodel.Costs{
		Step:     stepOverhead.Seconds() + modelParameters/(gpus*gpuBytesPerSecond),
		Token:    2 * modelParameters / (gpus * gpuFLOPS),
		Context:  c.kvBytesPerToken() / (gpus * gpuBytesPerSecond),
		Load:     c.kvBytesPerToken() / (gpus * hostBytesPerSecond),
		Drafting: float64(c.Speculation.Tokens) * draftOverhead.Seconds(),
	}
	if c.EnforceEager {
		costs.Step += eagerOverhead.Seconds()
	}
	if c.LMCache.isOn() {
		costs.Load += c.LMCache.ChunkLatency.Seconds() / float64(c.LMCache.ChunkSize)
	}
	return costs
}

// fromSeconds rounds to the microsecond, the simulator's resolution. A finer
// one would only multiply the distinct latencies that the truth has to keep.
func fromSeconds(s float64) time.Duration {
	return time.Duration(s*1e6+0.5) * time.Microsecond
}
