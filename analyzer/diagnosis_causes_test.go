package analyzer_test

import (
	"fmt"
	"math/rand/v2"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/sim"
	"gpubooster/internal/slo"
)

// A trial is a scenario with the configuration that it is judged by.
type trial struct {
	sim.Scenario
	config *config.Config
	// engine and replicas become the scenario's replicas when it is built.
	engine   sim.Config
	replicas int
	rng      *rand.Rand
}

func (t *trial) between(low, high float64) float64 { return low + (high-low)*t.rng.Float64() }

func (t *trial) tokens(low, high float64) int { return int(t.between(low, high)) }

func oneOf[T any](t *trial, choices ...T) T { return choices[t.rng.IntN(len(choices))] }

// load sets a steady rate of requests for each replica.
func (t *trial) load(low, high float64) {
	t.Load = sim.ConstantLoad(t.between(low, high) * float64(t.replicas))
}

// unique makes every prompt different, of about these lengths.
func (t *trial) unique(prompt, output int) {
	t.Workload = sim.Workload{Prompt: sim.Lengths{Median: prompt, Spread: 0.3}, Output: sim.Lengths{Median: output, Spread: 0.4}}
}

// limit sets the user's own objective on a figure.
func (t *trial) limit(f figure.Figure, c slo.Comparison, target float64) {
	own := slo.Objective{Figure: f, Comparison: c, Target: target, Configured: true}
	for i, o := range t.config.Objectives {
		if o.Figure == f {
			t.config.Objectives[i] = own
			return
		}
	}
	t.config.Objectives = append(t.config.Objectives, own)
}

// spell returns a window of 6 to 10 minutes somewhere in the scenario.
func (t *trial) spell() sim.Window {
	return sim.Window{From: time.Duration(t.tokens(3*60, 8*60)) * time.Second, For: time.Duration(t.tokens(6*60, 10*60)) * time.Second}
}

func (t *trial) anyHost() string { return fmt.Sprint("sim-", t.rng.IntN(t.replicas)) }

// slowGPU plants a fault that makes one GPU, and so its replica, several times slower.
func (t *trial) slowGPU(kind sim.GPUFaultKind) {
	t.engine.TensorParallelSize = 4
	t.load(1, 2)
	t.GPUFaults = []sim.GPUFault{{Window: t.spell(), Host: t.anyHost(), GPU: t.rng.IntN(4), Kind: kind, Slowdown: t.between(2.5, 3.5)}}
	t.limit(itl95, slo.AtMost, 0.01)
	t.Workload.Prompt.Median = 100
}

// brokenGPU plants an error that half of the time also kills the engine.
func (t *trial) brokenGPU(kind sim.GPUFaultKind) {
	fault := sim.GPUFault{Window: t.spell(), Host: t.anyHost(), GPU: t.rng.IntN(t.engine.TensorParallelSize), Kind: kind, XID: oneOf(t, 48, 79, 119)}
	if t.GPUFaults = []sim.GPUFault{fault}; oneOf(t, true, false) {
		t.Outages = []sim.Outage{{Window: fault.Window, Host: fault.Host}}
	}
}

// documents plants long documents, about as many in flight as fill a cache of so many tokens.
func (t *trial) documents(cacheTokens float64) {
	t.engine.TensorParallelSize = 1
	t.load(0.3, 0.6)
	t.Workload.Prefixes = 4
	prompt, output := t.between(5000, 8000), t.between(1500, 2500)
	const secondsPerToken = 0.025
	t.Surges = []sim.Surge{{
		Window: t.spell(), Rate: t.between(1.2, 1.5) * cacheTokens / prompt / (output * secondsPerToken) * float64(t.replicas),
		Workload: sim.Workload{Prompt: sim.Lengths{Median: int(prompt), Spread: 0.2}, Output: sim.Lengths{Median: int(output), Spread: 0.3}},
	}}
}

// tinyGPUCache leaves most of the reuse to an LMCache of the given size.
func (t *trial) tinyGPUCache(gibPerRank float64) {
	t.engine.MaxModelLen, t.engine.NumGPUBlocksOverride = 16384, 4096
	t.engine.LMCache = sim.LMCache{MaxLocalCPUSize: gibPerRank, ChunkSize: sim.DefaultChunkSize}
	t.Workload.Output.Median = 60
}

var (
	ttft95 = figure.Percentile(catalog.TTFT, 95)
	itl95  = figure.Percentile(catalog.ITL, 95)
	tpot95 = figure.Percentile(catalog.TPOT, 95)
)

// newTrial returns 20 minutes of healthy chat on a fleet of random size, changed by plant.
func newTrial(seed uint64, plant func(*trial)) *trial {
	t := &trial{config: config.Default(), engine: sim.DefaultConfig(), rng: rand.New(rand.NewPCG(seed, 0))}
	t.Scenario = sim.Scenario{Start: simStart, Duration: 20 * time.Minute, ScrapeInterval: oneOf(t, 15*time.Second, 30*time.Second), Seed: seed}
	t.replicas, t.engine.TensorParallelSize = oneOf(t, 1, 2, 3), oneOf(t, 2, 4, 8)
	t.Workload = sim.Workload{
		Prompt: sim.Lengths{Median: t.tokens(100, 300), Spread: 0.5}, Output: sim.Lengths{Median: t.tokens(100, 300), Spread: 0.5},
		SharedShare: t.between(0.8, 1), Prefixes: t.tokens(5, 50), PrefixTokens: t.tokens(800, 1600),
	}
	t.load(0.5, 4)
	plant(t)
	for i := len(t.Replicas); i < t.replicas; i++ {
		t.Replicas = append(t.Replicas, sim.Replica{})
	}
	for i := range t.Replicas {
		t.Replicas[i].Host, t.Replicas[i].Config = fmt.Sprint("sim-", i), t.engine
	}
	return t
}

// A cause is a way to spoil a healthy trial.
type cause struct {
	// id is the finding that has to rank first.
	id string
	// failing is the figure that its proposal has to improve, if the simulator models one.
	failing figure.Figure
	plant   func(*trial)
}

var causes = []cause{
	{"kv_pool_small", ttft95, func(t *trial) {
		t.engine.GPUMemoryUtilization = oneOf(t, 0.6, 0.65, 0.7)
		t.documents((t.engine.GPUMemoryUtilization*79.5 - 33.8) * 4096)
	}},
	{"kv_overcommitted", figure.Mean(catalog.ITL), func(t *trial) { // Batch work, for which only the token gaps matter.
		t.engine.TensorParallelSize, t.replicas = 1, oneOf(t, 1, 2)
		t.unique(t.tokens(200, 400), t.tokens(2500, 3500))
		t.load(0.9, 1.1)
		t.limit(ttft95, slo.AtMost, 2560)
		t.limit(itl95, slo.AtMost, 0.025)
	}},
	{"kv_tokens_costly", ttft95, func(t *trial) { t.documents(161_000) }},
	{"kv_no_room", ttft95, func(t *trial) {
		t.engine.KVCacheDType = sim.KVCacheFP8
		t.documents(250_000)
	}},
	{"sequence_cap", ttft95, func(t *trial) {
		t.engine.MaxNumSeqs, t.engine.TensorParallelSize, t.Workload.Output.Median = oneOf(t, 4, 8, 12), 2, 300
		full := float64(t.engine.MaxNumSeqs) / 3.8
		t.load(0.95*full, 1.3*full)
	}},
	{"out_of_capacity", ttft95, func(t *trial) {
		t.engine.TensorParallelSize = oneOf(t, 2, 4)
		prompt := t.tokens(3000, 6000)
		t.unique(prompt, 12)
		t.load(0.05, 0.1)
		full := 10_900 * float64(t.engine.TensorParallelSize*t.replicas) / (1.05 * float64(prompt))
		t.Surges = []sim.Surge{{Window: t.spell(), Rate: t.between(1.05, 1.3) * full, Workload: t.Workload}}
	}},
	{"prefill_budget_small", ttft95, func(t *trial) {
		t.engine.MaxNumBatchedTokens, t.engine.TensorParallelSize = 256, oneOf(t, 4, 8)
		t.unique(t.tokens(6000, 9000), t.tokens(300, 500))
		t.load(0.5, 0.9)
	}},
	{"prefill_crowds_decode", figure.Percentile(catalog.ITL, 99), func(t *trial) {
		t.engine.TensorParallelSize = oneOf(t, 2, 4)
		t.unique(t.tokens(4000, 6000), t.tokens(150, 300))
		t.load(1.2, 1.8)
		t.limit(ttft95, slo.AtMost, 2.5)
		t.limit(figure.Percentile(catalog.ITL, 99), slo.AtMost, 0.05)
	}},
	{"long_prompts_block", ttft95, func(t *trial) {
		t.engine.TensorParallelSize = 4
		t.load(4, 6)
		t.Surges = []sim.Surge{{
			For: t.Duration, Rate: t.between(0.14, 0.18) * float64(t.replicas),
			Workload: sim.Workload{Prompt: sim.Lengths{Median: t.tokens(26000, 30000), Spread: 0.05}, Output: sim.Lengths{Median: 50}},
		}}
	}},
	{"slow_decode", itl95, func(t *trial) { // CUDA graphs are off.
		t.engine.EnforceEager = true
		t.config.Engine = config.Engine{Model: t.engine.ServedModelName, Args: config.Arguments{"--enforce-eager"}}
		t.load(0.3, 1)
		t.limit(itl95, slo.AtMost, 0.025)
	}},
	{"slow_decode", itl95, func(t *trial) { // Too few GPUs.
		t.engine.TensorParallelSize = oneOf(t, 1, 2)
		t.load(0.3, 1)
		t.limit(itl95, slo.AtMost, 0.01)
	}},
	{"slow_decode", tpot95, func(t *trial) { // One token a step.
		t.engine.TensorParallelSize = 1
		t.load(0.3, 1)
		t.limit(tpot95, slo.AtMost, 0.01)
	}},
	{"cpu_starved", figure.Figure{}, func(t *trial) {
		t.load(1, 2)
		for range t.replicas {
			t.Replicas = append(t.Replicas, sim.Replica{CPUWait: time.Duration(t.tokens(45, 70)) * time.Millisecond})
		}
	}},
	{"prefix_caching_off", figure.CacheHitRatio, func(t *trial) { t.engine.EnablePrefixCaching = false }},
	{"low_prefix_reuse", figure.Figure{}, func(t *trial) {
		t.Workload.SharedShare = t.between(0, 0.05)
		t.limit(figure.CacheHitRatio, slo.AtLeast, 0.5)
	}},
	{"hits_fall_with_load", figure.CacheHitRatio, func(t *trial) {
		t.engine.TensorParallelSize, t.engine.GPUMemoryUtilization, t.replicas = 1, 0.6, oneOf(t, 2, 3)
		t.Workload = sim.Workload{
			Prompt: sim.Lengths{Median: 20}, Output: sim.Lengths{Median: 40, Spread: 0.2}, SharedShare: 1, Prefixes: t.tokens(90, 120), PrefixTokens: 400,
		}
		peak := t.between(1.7, 2) * float64(t.replicas)
		t.Duration = 40 * time.Minute
		t.Load = func(at time.Duration) float64 { return peak * (1 - 0.85*float64(at)/float64(40*time.Minute)) }
		// Long replies at the peak push the prefixes out.
		t.Surges = []sim.Surge{{For: 14 * time.Minute, Rate: peak / 2, Workload: sim.Workload{Prompt: sim.Lengths{Median: 10}, Output: sim.Lengths{Median: 1200}}}}
		t.limit(figure.CacheHitRatio, slo.AtLeast, 0.9)
	}},
	{"lmcache_never_hits", figure.LMCacheHitRatio, func(t *trial) {
		t.engine.LMCache = sim.LMCache{MaxLocalCPUSize: t.between(20, 100), ChunkSize: sim.DefaultChunkSize, HashMismatch: true}
	}},
	{"lmcache_too_small", figure.CacheHitRatio, func(t *trial) {
		t.engine.TensorParallelSize = 4
		t.tinyGPUCache(oneOf(t, 5.0, 6, 8))
		t.Workload.Prefixes, t.Workload.PrefixTokens = t.tokens(2000, 4000), t.tokens(1500, 2500)
		t.load(2, 4)
		t.limit(figure.CacheHitRatio, slo.AtLeast, 0.5)
	}},
	{"lmcache_chunk_rounding", figure.CacheHitRatio, func(t *trial) {
		t.tinyGPUCache(100)
		t.engine.MaxModelLen, t.engine.NumGPUBlocksOverride = 2048, 512
		t.Workload.Prompt.Median, t.Workload.Prefixes, t.Workload.PrefixTokens = t.tokens(20, 60), t.tokens(300, 600), t.tokens(180, 250)
		t.load(2, 4)
		t.limit(figure.CacheHitRatio, slo.AtLeast, 0.6)
	}},
	{"lmcache_slow_retrieval", figure.Mean(catalog.TTFT), func(t *trial) {
		t.engine.TensorParallelSize = oneOf(t, 4, 8)
		t.tinyGPUCache(200)
		t.engine.LMCache.ChunkLatency = time.Duration(t.tokens(10, 20)) * time.Millisecond
		t.Workload.Prefixes, t.Workload.PrefixTokens = t.tokens(40, 80), t.tokens(6000, 9000)
		t.load(0.4, 0.8)
	}},
	{"poor_speculation", figure.Mean(catalog.ITL), func(t *trial) {
		t.engine.TensorParallelSize, t.engine.Speculation = 1, sim.Speculation{Tokens: oneOf(t, 5, 6, 8), Acceptance: t.between(0.05, 0.3)}
		t.load(0.5, 1.5)
		t.limit(itl95, slo.AtMost, 0.025)
	}},
	{"gpu_too_hot", figure.Figure{}, func(t *trial) { t.slowGPU(sim.ThermalThrottle) }},
	{"gpu_power_capped", figure.Figure{}, func(t *trial) { t.slowGPU(sim.PowerThrottle) }},
	{"gpu_straggler", figure.Figure{}, func(t *trial) { t.slowGPU(sim.Straggler) }},
	{"gpu_xid", figure.Figure{}, func(t *trial) { t.brokenGPU(sim.XIDError) }},
	{"gpu_ecc", figure.Figure{}, func(t *trial) { t.brokenGPU(sim.ECCError) }},
	{"replica_imbalance", figure.Figure{}, func(t *trial) {
		t.replicas, t.engine.TensorParallelSize = oneOf(t, 3, 4), 1
		t.Replicas = []sim.Replica{{ExtraTurns: oneOf(t, 4, 6, 8)}}
		t.unique(t.tokens(700, 900), 150)
		t.Load = sim.ConstantLoad(t.between(6, 7.5))
	}},
	{"restarts", figure.Figure{}, func(t *trial) {
		host := t.anyHost()
		for i := range oneOf(t, 3, 4) {
			t.Outages = append(t.Outages, crash(host, time.Duration(2+4*i)*time.Minute, time.Duration(t.tokens(40, 120))*time.Second))
		}
	}},
	{"server_errors", figure.Figure{}, func(t *trial) {
		t.ErrorBursts = []sim.ErrorBurst{{Window: t.spell(), Share: t.between(0.1, 0.5)}}
	}},
}

// healthy lists ways to vary a trial that must give no fault.
var healthy = []func(*trial){
	func(*trial) {},
	func(t *trial) { t.load(0.02, 0.2) },
	func(t *trial) { t.Load = nil },
	func(t *trial) { t.Workload.SharedShare = 0 },
	func(t *trial) { t.engine.LMCache = sim.LMCache{MaxLocalCPUSize: 100, ChunkSize: sim.DefaultChunkSize} },
	func(t *trial) { // LMCache evicts prompts that never return.
		t.engine.LMCache, t.Workload.SharedShare = sim.LMCache{MaxLocalCPUSize: 5, ChunkSize: sim.DefaultChunkSize}, t.between(0, 0.2)
		t.Workload.Prompt.Median = 600
	},
	func(t *trial) { t.engine.Speculation = sim.Speculation{Tokens: 3, Acceptance: t.between(0.6, 0.9)} },
	func(t *trial) { // A busy server, with its KV cache well filled.
		t.engine.TensorParallelSize, t.engine.NumGPUBlocksOverride, t.engine.MaxModelLen = 4, 2600, 8192
		t.load(8, 10)
	},
	func(t *trial) { // One replica of several is restarted.
		t.replicas = 3
		t.load(0.5, 2)
		t.Outages = []sim.Outage{{Window: t.spell(), Host: t.anyHost()}}
	},
	func(t *trial) { // The driver reports a program's own bug, and a GPU touches its power limit.
		t.GPUFaults = []sim.GPUFault{
			{Window: t.spell(), Host: t.anyHost(), Kind: sim.XIDError, XID: 31},
			{Window: t.spell(), Host: t.anyHost(), Kind: sim.PowerThrottle, Slowdown: 1.05},
		}
	},
}
