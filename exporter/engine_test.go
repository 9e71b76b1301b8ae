package exporter_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/common/promslog"
	"pgregory.net/rapid"

	"gpubooster/exporter"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/gpu"
	"gpubooster/internal/sim"
)

const (
	interval = 5 * time.Second
	// down stands for a page that cannot be fetched.
	down = "down"
)

// A rig polls one engine whose pages a test writes, on a clock of its own.
type rig struct {
	*exporter.Exporter
	t             rapid.TB
	now           time.Time
	page, lmcache string
	driver        sim.Driver
}

func pageOf(text *string) func(context.Context) (enginepage.Page, error) {
	return func(context.Context) (enginepage.Page, error) {
		if *text == down {
			return enginepage.Page{}, errors.New("connection refused")
		}
		return enginepage.Parse(strings.NewReader(*text))
	}
}

func newRig(t rapid.TB, change ...func(*rig, *exporter.Options)) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0)}
	opts := exporter.Options{
		Engines: []exporter.Engine{{
			Name: "e", Fetch: pageOf(&r.page),
			LMCache: []exporter.Page{{Name: "l", Fetch: pageOf(&r.lmcache)}},
		}},
		Window: time.Minute, Timeout: time.Minute, Logger: promslog.NewNopLogger(),
	}
	for _, c := range change {
		c(r, &opts)
	}
	r.Exporter = exporter.New(opts)
	return r
}

// poll shows the exporter each page in turn. Series are separated by semicolons.
func (r *rig) poll(pages ...string) {
	for _, page := range pages {
		r.page, r.now = strings.ReplaceAll(page, "; ", "\n"), r.now.Add(interval)
		r.Poll(context.Background(), r.now)
	}
}

// hold polls the last page again for a time.
func (r *rig) hold(d time.Duration) { r.poll(slices.Repeat([]string{r.page}, int(d/interval))...) }

// values holds samples by name, without "booster_", and by any further label value.
type values map[string]float64

func (r *rig) read() values {
	families, err := r.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, families...)
	if err != nil {
		r.t.Fatal(err)
	}
	got := values{}
	for _, s := range samples {
		name := strings.TrimPrefix(string(s.Metric[model.MetricNameLabel]), "booster_")
		got[strings.TrimSpace(name+" "+string(s.Metric["source"]+s.Metric["tier"]+s.Metric["bound"]))] += float64(s.Value)
	}
	return got
}

var absent = math.NaN()

func (r *rig) want(want values) {
	r.t.Helper()
	got := r.read()
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if v, ok := got[name]; ok == math.IsNaN(want[name]) || math.Abs(v-want[name]) > 1e-9 {
			r.t.Errorf("%s = %g (present: %t), want %g", name, v, ok, want[name])
		}
	}
}

// lookups is the page of a release that counts only lookups and hits.
func lookups(prompt, queries, hits, externalQueries, externalHits int) string {
	return fmt.Sprintf("vllm:prompt_tokens_total %d; vllm:prefix_cache_queries_total %d; vllm:prefix_cache_hits_total %d; "+
		"vllm:external_prefix_cache_queries_total %d; vllm:external_prefix_cache_hits_total %d", prompt, queries, hits, externalQueries, externalHits)
}

func booked(compute, gpuCache, external float64) values {
	return values{
		"prompt_tokens_total compute": compute, "prompt_tokens_total gpu_cache": gpuCache, "prompt_tokens_total external_cache": external,
		"prompt_tokens_total cache": absent, "prompt_tokens_total unknown": absent,
	}
}

func TestRatioIsOfTheWindowAndAbsentWhenIdle(t *testing.T) {
	r := newRig(t)
	r.poll(lookups(10_000, 10_000, 9000, 0, 0))
	r.want(values{"cache_hit_ratio": absent, "engine_up": 1})
	r.want(booked(0, 0, 0))
	r.poll(lookups(11_000, 11_000, 9100, 0, 0))
	r.hold(55 * time.Second)
	r.want(values{"cache_hit_ratio": 0.1})
	r.hold(interval)
	r.want(values{"cache_hit_ratio": absent, "cache_hit_bound_ratio lower": absent, "cache_tier_hit_ratio gpu_cache": absent})
	r.want(booked(900, 100, 0))
}

func TestTiersUnderBothMeaningsOfExternalQueries(t *testing.T) {
	for _, externalQueries := range []int{1000, 400} {
		r := newRig(t)
		r.poll(lookups(0, 0, 0, 0, 0), lookups(1000, 1000, 600, externalQueries, 200))
		r.want(values{"cache_hit_ratio": 0.8, "cache_tier_hit_ratio gpu_cache": 0.6, "cache_tier_hit_ratio external_cache": 0.2})
		r.want(booked(200, 600, 200))
	}
}

func TestLookupsThatRunAheadOfTheirPrompt(t *testing.T) {
	r := newRig(t)
	r.poll(lookups(0, 0, 0, 0, 0), lookups(0, 8000, 6000, 0, 0))
	r.want(values{"cache_hit_ratio": absent})
	r.poll(lookups(8000, 9000, 6000, 0, 0), lookups(9000, 9000, 6000, 0, 0))
	r.want(booked(3000, 6000, 0))
}

func TestInflatedLookupsGiveOnlyBounds(t *testing.T) {
	r := newRig(t)
	r.poll(lookups(0, 0, 0, 0, 0), lookups(1000, 5000, 400, 0, 0))
	r.want(values{"cache_hit_ratio": absent, "cache_tier_hit_ratio gpu_cache": absent, "cache_hit_bound_ratio lower": 0, "cache_hit_bound_ratio upper": 0.4})
	r.hold(time.Minute)
	r.want(values{"prompt_tokens_total compute": 600, "prompt_tokens_total gpu_cache": 0, "prompt_tokens_total unknown": 400})
}

func TestCacheOffComputesEverything(t *testing.T) {
	r := newRig(t)
	r.poll(lookups(0, 0, 0, 0, 0), lookups(1000, 0, 0, 0, 0))
	r.want(values{"cache_hit_ratio": absent})
	r.hold(time.Minute)
	r.want(booked(1000, 0, 0))
}

func TestRestartAndDowntime(t *testing.T) {
	r := newRig(t)
	r.poll(lookups(100, 100, 0, 0, 0), lookups(1100, 1100, 100, 0, 0), down)
	r.want(values{"engine_up": 0, "cache_hit_ratio": absent})
	r.want(booked(900, 100, 0))
	// The hits did not fall, but they are a new process's too.
	r.poll(lookups(500, 500, 400, 0, 0))
	r.want(booked(1000, 500, 0))
	// Nothing fell, and only the start time tells.
	r.poll(r.page+"; process_start_time_seconds 100", lookups(600, 600, 400, 0, 0)+"; process_start_time_seconds 900")
	r.want(booked(1200, 900, 0))
	r.poll("node_load1 1")
	r.want(values{"engine_up": 0})
}

func TestALoadBalancerIsNoRunOfRestarts(t *testing.T) {
	replica := func(started, tokens int) string {
		return lookups(tokens, tokens, 0, 0, 0) + fmt.Sprint("; process_start_time_seconds ", started)
	}
	r := newRig(t)
	r.poll(replica(900, 1_000_000), replica(900, 1_000_100))
	for turn := range 5 {
		r.poll(replica(100, 5_000_000+turn), replica(900, 1_000_200+turn))
	}
	r.want(values{"engine_up": 0})
	r.want(booked(100, 0, 0))
}

func TestDataParallelEngines(t *testing.T) {
	page := func(prompt0, cached0, prompt1, cached1 int, config string) string {
		engine := `vllm:prompt_tokens_total{engine="#",model_name="m"} %d; vllm:prompt_tokens_cached_total{engine="#",model_name="m"} %d; ` +
			`vllm:cache_config_info{engine="#",block_size="16",num_gpu_blocks="200",` + config + `} 1`
		return fmt.Sprintf(strings.ReplaceAll(engine, "#", "0")+"; "+strings.ReplaceAll(engine, "#", "1"), prompt0, cached0, prompt1, cached1)
	}
	r := newRig(t)
	r.poll(page(0, 0, 500, 0, ""), page(900, 900, 600, 0, ""))
	r.want(values{"cache_hit_ratio": 0.9, "engine_kv_capacity_tokens": 3200, "prompt_tokens_total cache": 900, "cache_tier_hit_ratio gpu_cache": absent})
	r.poll(page(900, 900, 200, 0, `kv_cache_size_tokens="1500"`))
	r.want(values{"cache_hit_ratio": 0.75, "engine_kv_capacity_tokens": 3000})
	r.poll(page(900, 900, 200, 0, `mamba_block_size="65536"`))
	r.want(values{"engine_kv_capacity_tokens": absent})
}

func TestLMCacheWorkersCountOnceAndOverlapTheGPU(t *testing.T) {
	workers := func(tokens, hits int) (page string) {
		for id := range 4 {
			page += fmt.Sprintf("lmcache:num_lookup_tokens_total{worker_id=\"%d\",model_name=\"/path\"} %d\n", id, tokens)
			page += fmt.Sprintf("lmcache:num_lookup_hits_total{worker_id=\"%d\",model_name=\"/path\"} %d\n", id, hits)
		}
		return page + "lmcache:retrieve_hit_rate 1\n"
	}
	r := newRig(t)
	r.poll("vllm:prompt_tokens_total 0; vllm:prefix_cache_queries_total 0; vllm:prefix_cache_hits_total 0")
	r.want(values{"lmcache_hit_ratio": absent})
	r.lmcache = workers(1000, 500)
	r.poll("vllm:prompt_tokens_total 1000; vllm:prefix_cache_queries_total 1000; vllm:prefix_cache_hits_total 300")
	r.want(values{
		"lmcache_hit_ratio": 0.5, "cache_tier_hit_ratio gpu_cache": 0.3,
		"cache_hit_ratio": absent, "cache_hit_bound_ratio lower": 0.5, "cache_hit_bound_ratio upper": 0.8,
	})
	r.hold(time.Minute)
	r.want(values{"prompt_tokens_total gpu_cache": 300, "prompt_tokens_total external_cache": 200, "prompt_tokens_total compute": 200, "prompt_tokens_total unknown": 300})
	r.lmcache = down
	r.hold(interval)
	r.want(values{"lmcache_up": 0, "engine_up": 1, "collector_success": 0})
}

func TestLMCacheServerWithOtherModels(t *testing.T) {
	server := func(name string, tokens, hits int) string {
		return fmt.Sprintf("lmcache_mp_lookup_requested_tokens_total{model_name=%[1]q} %[2]d\nlmcache_mp_lookup_hit_tokens_total{model_name=%[1]q} %[3]d\n", name, tokens, hits)
	}
	r := newRig(t)
	r.poll(`vllm:prompt_tokens_total{model_name="m"} 0`)
	r.lmcache = server("m", 1000, 100) + server("other", 9000, 9000)
	r.poll(`vllm:prompt_tokens_total{model_name="m"} 1000`)
	r.want(values{"lmcache_hit_ratio": 0.1})
}

func TestCounterThatIsMissingForAWhile(t *testing.T) {
	const first, second = `vllm:generation_tokens_total{engine="0"} `, `; vllm:generation_tokens_total{engine="1"} `
	r := newRig(t)
	r.poll(first+"10"+second+"5000000", first+"20", first+"30"+second+"-1", first+"40"+second+"5000007")
	r.want(values{"output_tokens_total": 37})

	// A restart takes the memory of its process with it.
	r = newRig(t)
	r.poll("sglang:prompt_tokens_total 900; sglang:generation_tokens_total 5", "sglang:prompt_tokens_total 10",
		"sglang:prompt_tokens_total 10; sglang:generation_tokens_total 8")
	r.want(values{"output_tokens_total": 8})
}

// SGLang's counter of cached tokens is born with the first hit.
func TestPromptsFromBeforeTheHitCounterGiveOnlyBounds(t *testing.T) {
	r := newRig(t)
	r.poll("sglang:prompt_tokens_total 0", "sglang:prompt_tokens_total 9000", `sglang:prompt_tokens_total 10000; sglang:cached_tokens_total{cache_source="device"} 900`)
	r.want(values{"cache_hit_ratio": absent, "cache_tier_hit_ratio gpu_cache": absent, "cache_hit_bound_ratio lower": 0.09})
}

func TestPromptWhoseLookupWasAlreadyBookedIsNoMiss(t *testing.T) {
	r := newRig(t)
	r.poll(lookups(0, 0, 0, 0, 0), lookups(1000, 9000, 7900, 0, 0))
	r.hold(time.Minute)
	r.poll(lookups(9000, 9000, 7900, 0, 0))
	r.hold(time.Minute)
	r.want(values{"prompt_tokens_total compute": 0, "prompt_tokens_total unknown": 9000})
}

func TestSaysOnceWhyEfficiencyIsLeftOut(t *testing.T) {
	var log strings.Builder
	r := newRig(t, func(r *rig, o *exporter.Options) {
		o.GPUs.Open, o.Engines[0].GPUs, o.Engines[0].LMCache = r.driver.Open, &gpu.Selection{"0", "9"}, nil
		o.Logger = slog.New(slog.NewTextHandler(&log, nil))
	})
	r.driver.Set([]sim.GPUReading{{Index: 0, UUID: "GPU-a"}})
	r.poll("vllm:generation_tokens_total 0")
	r.hold(time.Minute)
	if strings.Count(log.String(), "--engine-gpus names 9,") != 1 {
		t.Errorf("the log says:\n%s", &log)
	}
}

func TestStallNeedsPendingWork(t *testing.T) {
	page := func(tokens, waiting int) string {
		return fmt.Sprintf("vllm:generation_tokens_total %d; vllm:num_requests_running 0; vllm:num_requests_waiting %d", tokens, waiting)
	}
	r := newRig(t)
	r.poll(page(5, 0))
	r.hold(time.Minute)
	r.want(values{"engine_stalled_seconds": 0})
	r.poll(page(5, 3))
	r.hold(2 * time.Minute)
	r.want(values{"engine_stalled_seconds": 120})
	r.poll(page(6, 3))
	r.want(values{"engine_stalled_seconds": 0})
}

func TestEfficiencyCountsOnlyTheEnginesOwnGPUs(t *testing.T) {
	for name, c := range map[string]struct {
		own, neighbour *gpu.Selection
		want           values
	}{
		"mapped":    {&gpu.Selection{"0", "1"}, &gpu.Selection{"2"}, values{"output_token_energy_joules": 0.3, "output_tokens_per_gpu_second": 500, "gpu_engine_info": 2}},
		"unmapped":  {nil, nil, values{"output_token_energy_joules": absent, "output_tokens_per_gpu_second": absent, "gpu_engine_info": absent}},
		"shared":    {&gpu.Selection{"0", "1"}, &gpu.Selection{"1"}, values{"output_token_energy_joules": absent, "gpu_engine_info": 2}},
		"not found": {&gpu.Selection{"0", "9"}, nil, values{"output_token_energy_joules": absent, "output_tokens_per_gpu_second": absent}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, func(r *rig, o *exporter.Options) {
				o.GPUs.Open, o.Engines[0].GPUs = r.driver.Open, c.own
				o.Engines = append(o.Engines, exporter.Engine{Name: "n", Fetch: pageOf(new(down)), GPUs: c.neighbour})
			})
			for i := range 20 {
				seconds := float64(i) * interval.Seconds()
				r.driver.Set([]sim.GPUReading{
					{Index: 0, UUID: "GPU-a", EnergyJoules: 1e6 + 100*seconds}, {Index: 1, UUID: "GPU-b", EnergyJoules: 200 * seconds},
					{Index: 2, UUID: "GPU-c", EnergyJoules: 700 * seconds},
				})
				r.poll(fmt.Sprint("vllm:generation_tokens_total ", 1000*seconds))
			}
			r.want(c.want)
		})
	}
}

// Whatever an engine does, each source only grows, gets no token that was not
// its own, and in the end the sources add up to the prompts.
func TestEveryPromptTokenIsBookedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var prompt, queries, hits, externalHits int
		truth, before := values{}, values{}
		r := newRig(t)
		r.poll(lookups(0, 0, 0, 0, 0))
		for range rapid.IntRange(1, 30).Draw(t, "requests") {
			if rapid.IntRange(0, 9).Draw(t, "restart") == 0 {
				prompt, queries, hits, externalHits = 0, 0, 0, 0
				r.poll(down, lookups(0, 0, 0, 0, 0))
			}
			size := rapid.IntRange(1, 5000).Draw(t, "prompt")
			local := rapid.IntRange(0, size).Draw(t, "local")
			external := rapid.IntRange(0, size-local).Draw(t, "external")
			queries, hits, externalHits = queries+size, hits+local, externalHits+external
			if rapid.Bool().Draw(t, "polled during prefill") {
				r.poll(lookups(prompt, queries, hits, queries, externalHits))
			}
			prompt += size
			r.poll(lookups(prompt, queries, hits, queries, externalHits))
			truth["prompt_tokens_total compute"] += float64(size - local - external)
			truth["prompt_tokens_total gpu_cache"] += float64(local)
			truth["prompt_tokens_total external_cache"] += float64(external)
			now := r.read()
			for name := range truth {
				if now[name] < before[name] {
					t.Fatalf("%s fell from %g to %g", name, before[name], now[name])
				}
			}
			before = now
		}
		r.want(truth)
	})
}
