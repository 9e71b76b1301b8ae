package sim

import (
	"slices"
	"testing"
	"time"

	"gpubooster/internal/gpu"
)

// lastPage plays s on its first replica and returns the engine's last page.
func lastPage(t *testing.T, s Scenario) (p families, truth Truth) {
	t.Helper()
	s.Replicas = s.Replicas[:1]
	truth = play(t, s, func(sc Scrape) {
		if sc.Job == EngineJob {
			p = gather(t, sc.Gatherer)
		}
	})
	return p, truth
}

func TestLMCacheFindsWholeChunks(t *testing.T) {
	for settings, want := range map[LMCache]int{
		{ChunkSize: 128}: 896, {ChunkSize: 256}: 768, {ChunkSize: 512}: 512, {ChunkSize: 1024}: 0, {ChunkSize: 256, HashMismatch: true}: 0,
	} {
		s := healthyFor(time.Minute)
		s.Load = func(at time.Duration) float64 { return 1 - at.Seconds()/50 } // All finish in time.
		s.Workload = Workload{Prompt: Lengths{Median: 100}, Output: Lengths{Median: 2}, SharedShare: 1, Prefixes: 1, PrefixTokens: 1000}
		settings.MaxLocalCPUSize = 10
		c := &s.Replicas[0].Config
		c.KVOffloadingSize, c.EnablePrefixCaching, c.LMCache = 0, false, settings
		p, truth := lastPage(t, s)
		wantEqual(t, "tokens supplied", truth.ExternalHitTokens, want*(truth.Requests-1))
		wantEqual(t, "hits of worker 3", p.sum("lmcache:num_lookup_hits_total", "3"), float64(truth.ExternalHitTokens))
		wantEqual(t, "lookups of 4 workers", p.sum("lmcache:num_lookup_tokens_total"), float64(4*truth.PromptTokens))
		wantEqual(t, "stored anything", p.sum("lmcache:num_stored_tokens_total") > 0, true)
	}
}

func TestSpeculationKeepsEveryToken(t *testing.T) {
	s := healthyFor(6 * time.Minute) // Long enough for the queue to drain.
	s.Load = func(at time.Duration) float64 { return 10 * (1 - at.Minutes()) }
	c := &s.Replicas[0].Config
	c.MaxModelLen, c.NumGPUBlocksOverride, c.LongPrefillTokenThreshold, c.MaxNumBatchedTokens = 4096, 600, 100, 256
	_, plain := lastPage(t, s)
	c.Speculation = Speculation{Tokens: 2, Acceptance: 0.5}
	p, truth := lastPage(t, s)
	wantEqual(t, "output tokens", truth.OutputTokens, plain.OutputTokens)
	wantEqual(t, "counted tokens", p.sum("vllm:generation_tokens_total"), float64(truth.OutputTokens))
	wantEqual(t, "blocks left held", p.sum("vllm:kv_cache_usage_perc"), 0)
	accepted := p.sum("vllm:spec_decode_num_accepted_tokens_total") / p.sum("vllm:spec_decode_num_draft_tokens_total")
	wantNear(t, "acceptance", accepted, (0.5+0.25)/2, 0.02)
}

func TestGPUFaultsShowOnPageAndDriver(t *testing.T) {
	s := healthyFor(3 * time.Minute)
	s.Replicas = s.Replicas[:1]
	w := Window{From: time.Minute, For: time.Minute}
	s.GPUFaults = []GPUFault{
		{Window: w, Host: "sim-0", GPU: 1, Kind: ThermalThrottle, Slowdown: 2},
		{Window: w, Host: "sim-0", GPU: 2, Kind: XIDError, XID: 79},
		{Window: w, Host: "sim-0", GPU: 1, Kind: ECCError},
	}
	var (
		driver Driver
		xids   []gpu.XID
		last   Scrape
		p      families
	)
	play(t, s, func(sc Scrape) {
		if sc.Job != GPUJob {
			return
		}
		driver.Set(sc.GPUs)
		xids, last, p = append(xids, driver.XIDs()...), sc, gather(t, sc.Gatherer)
		if sc.Time.Sub(start) == w.end() {
			wantNear(t, "use of a waiting GPU", sc.GPUs[0].Busy, sc.GPUs[1].Busy/2, 1e-6)
		}
	})
	wantEqual(t, "the XID is reported once", slices.Equal(xids, []gpu.XID{{UUID: last.GPUs[2].UUID, Code: 79}}), true)
	wantEqual(t, "last XID", p.sum("DCGM_FI_DEV_XID_ERRORS"), 79)
	wantEqual(t, "ECC errors", p.sum("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL"), 1)
	wantEqual(t, "throttled ns", p.sum("DCGM_FI_DEV_THERMAL_VIOLATION"), 60e9)
	reading, _ := device{&driver, 1}.Read()
	wantEqual(t, "throttled seconds", reading.ThrottledSeconds.SWThermal, gpu.Known(60))
	wantEqual(t, "uncorrected errors", reading.ECCErrors.Uncorrected, gpu.Known(1))
}
