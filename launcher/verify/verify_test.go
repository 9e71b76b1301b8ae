package verify

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/internal/sim"
)

// A scenario is a simulated server with a small KV cache, and what is done to it.
type scenario struct {
	change   func(*sim.ServerConfig)
	noPage   bool
	opts     Options
	want     catalog.CacheVerdict
	evidence string
}

func (s scenario) run(t *testing.T) (Result, Load) {
	config := sim.DefaultServerConfig()
	config.TensorParallelSize, config.NumGPUBlocksOverride, config.MaxModelLen = 8, 256, 2048
	s.change(&config)
	engine, err := sim.NewServer(config)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.noPage && r.URL.Path == "/metrics" {
			http.NotFound(w, r)
			return
		}
		engine.ServeHTTP(w, r)
	}))
	defer server.Close()
	if s.opts.Page, err = enginepage.ParseEndpoint(server.URL); err != nil {
		t.Fatal(err)
	}
	s.opts.Server = openai.NewServer(s.opts.Page, "", nil, nil)
	check, err := Prepare(t.Context(), s.opts)
	if err != nil {
		return Failed(err), Load{}
	}
	return check.Run(t.Context()), check.Load()
}

func TestVerdictsOnTheSimulator(t *testing.T) {
	own := func(c *sim.ServerConfig) { c.KVOffloadingSize = 8 }
	lmcache := func(c *sim.ServerConfig) { c.LMCache = sim.LMCache{MaxLocalCPUSize: 1, ChunkSize: 256} }
	with := func(tier func(*sim.ServerConfig), corrupt, prefixCaching bool) func(*sim.ServerConfig) {
		return func(c *sim.ServerConfig) {
			tier(c)
			c.CorruptExternalTier, c.EnablePrefixCaching = corrupt, prefixCaching
		}
	}
	sized := Options{GPUCacheTokens: 4096}
	for name, s := range map[string]scenario{
		"vLLM's tier":              {change: own, want: catalog.CacheSound, evidence: "all 12"},
		"LMCache":                  {change: lmcache, want: catalog.CacheSound, evidence: "all 12"},
		"corrupt":                  {change: with(lmcache, true, true), want: catalog.CacheCorrupt, evidence: "12 of 12"},
		"corrupt, and no GPU copy": {change: with(own, true, false), want: catalog.CacheCorrupt, evidence: "12 of 12"},
		"no tier":                  {change: func(*sim.ServerConfig) {}, want: catalog.CacheNotChecked, evidence: "only 0 of 12"},
		"a tier that is too small": {change: func(c *sim.ServerConfig) { c.KVOffloadingSize = 0.3 }, want: catalog.CacheNotChecked},
		"no page and no size":      {change: lmcache, noPage: true, want: catalog.CacheNotChecked, evidence: "--kv-cache-tokens"},
		"no page":                  {change: lmcache, noPage: true, opts: sized, want: catalog.CacheSound},
		"no page, corrupt":         {change: with(lmcache, true, true), noPage: true, opts: sized, want: catalog.CacheCorrupt},
		// The GPU still has the prompts, and its hits must not pass for the tier's.
		"no page, and too low a size": {
			change: func(c *sim.ServerConfig) { lmcache(c); c.NumGPUBlocksOverride = 8192 }, noPage: true, opts: sized, want: catalog.CacheNotChecked,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requests, tokens atomic.Int64
			s.opts.Served = func(u openai.Usage) {
				requests.Add(1)
				tokens.Add(int64(u.Prompt))
			}
			got, load := s.run(t)
			if got.Verdict != s.want || !strings.Contains(got.Reason, s.evidence) {
				t.Errorf("got %+v", got)
			}
			if int(requests.Load()) != load.Requests || int(tokens.Load()) != load.PromptTokens {
				t.Errorf("announced %+v, and sent %d requests with %d tokens", load, requests.Load(), tokens.Load())
			}
		})
	}
}

func TestACorruptTierFailsEveryTime(t *testing.T) {
	corrupt := scenario{change: func(c *sim.ServerConfig) { c.KVOffloadingSize, c.CorruptExternalTier = 8, true }}
	// The simulator's time is spent asleep, so all run at once. Each check draws prompts of its own.
	var checks sync.WaitGroup
	for range 20 {
		checks.Go(func() {
			if got, _ := corrupt.run(t); got.Verdict != catalog.CacheCorrupt {
				t.Errorf("got %+v", got)
			}
		})
	}
	checks.Wait()
}

// shifted returns trials whose answers move from the cold one by what a function gives.
func shifted(by func(i int, onEdge bool) (control, tier float64)) []trial {
	at := func(shift float64, fromTier int) answer {
		return answer{Tokens: []string{"a"}, Logprobs: []map[string]float64{{"a": -1 - shift}}, fromTier: &fromTier, alone: true}
	}
	trials := make([]trial, promptCount)
	for i := range trials {
		control, tier := by(i, i%2 == 0)
		trials[i] = trial{prompt{make([]int, 512), i%2 == 0}, at(0, 0), at(control, 0), at(tier, 511)}
	}
	return trials
}

func TestNoiseIsToldFromCorruption(t *testing.T) {
	onlyIf := func(condition bool, shift float64) float64 { return map[bool]float64{true: shift}[condition] }
	for name, c := range map[string]struct {
		by   func(i int, onEdge bool) (control, tier float64)
		want catalog.CacheVerdict
	}{
		"rounding":                     {func(int, bool) (float64, float64) { return 0, 0.1 }, catalog.CacheSound},
		"as noisy as the controls":     {func(int, bool) (float64, float64) { return 0.2, 0.4 }, catalog.CacheSound},
		"too noisy to tell":            {func(int, bool) (float64, float64) { return 0.8, 1 }, catalog.CacheNotChecked},
		"one odd answer":               {func(i int, _ bool) (float64, float64) { return 0, onlyIf(i == 3, 2) }, catalog.CacheNotChecked},
		"on an edge, and its controls": {func(_ int, onEdge bool) (float64, float64) { return onlyIf(onEdge, 1), onlyIf(onEdge, 1) }, catalog.CacheCorrupt},
	} {
		if got := judge(shifted(c.by), trial{}); got.Verdict != c.want {
			t.Errorf("%s: got %s: %s", name, got.Verdict, got.Reason)
		}
	}
}

func TestOtherClientsHitsProveNothing(t *testing.T) {
	trials := shifted(func(int, bool) (float64, float64) { return 0, 0 })
	for i := range trials {
		trials[i].restored.alone, trials[i].restored.cached = false, new(0)
	}
	if got := judge(trials, trial{restored: answer{cached: new(0)}}); got.Verdict != catalog.CacheNotChecked {
		t.Errorf("got %s: %s", got.Verdict, got.Reason)
	}
}
