package diagnose

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A minute is one step of one replica. Every request of it has the same latency.
type minute struct {
	counters, gauges, latencies map[*catalog.Signal]float64
}

func calm() minute {
	return minute{
		counters: map[*catalog.Signal]float64{
			catalog.Requests: 100, catalog.OutputTokens: 1e4, catalog.PromptTokens: 1e5, catalog.PrefixLookups: 1e5, catalog.PrefixHits: 8e4, catalog.Preemptions: 0,
		},
		gauges:    map[*catalog.Signal]float64{catalog.RunningRequests: 8, catalog.WaitingRequests: 0, catalog.KVUsage: 0.3},
		latencies: map[*catalog.Signal]float64{catalog.TTFT: 0.05, catalog.ITL: 0.02},
	}
}

func (m minute) tally() tally.Tally {
	t := tally.Tally{Counters: m.counters, Histograms: map[*catalog.Signal]tally.Histogram{}}
	for signal, v := range m.gauges {
		t.AddGauge(signal, tally.Gauge{Integral: 60 * v, Seconds: 60, Max: v})
	}
	for signal, v := range m.latencies {
		h := tally.Histogram{Edges: catalog.VLLMEdges[signal], Count: 100, Summed: 100, Sum: 100 * v}
		h.Cumulative = make([]float64, len(h.Edges))
		for i, _ := slices.BinarySearch(h.Edges, v); i < len(h.Edges); i++ {
			h.Cumulative[i] = h.Count
		}
		t.Histograms[signal] = h
	}
	t.Derive()
	return t
}

// caseOf returns ten equal minutes of one vLLM replica, after change has seen them.
func caseOf(change func(minute, *measure.Group, *config.Config)) Case {
	span := timespan.Span{To: model.Time(0).Add(10 * time.Minute)}
	presence := measure.Presence{Scraped: timespan.Spans{span}}
	g := &measure.Group{Model: "m", Presence: presence, Replicas: []*measure.Replica{{Dialect: catalog.VLLM, Presence: presence}}}
	each, cfg := calm(), config.Default()
	change(each, g, cfg)
	g.Steps = slices.Repeat([]tally.Tally{each.tally()}, 10)
	m := &measure.Measurement{Grid: timespan.NewGrid(span, time.Minute), Total: g, Models: []*measure.Group{g}}
	return Case{Window: m.Whole(g), Whole: m.Whole(g), Objectives: cfg.Objectives, Config: cfg}
}

func fillKV(m minute) {
	m.gauges[catalog.KVUsage], m.gauges[catalog.WaitingRequests], m.latencies[catalog.TTFT] = 0.99, 20, 4
}

func storeInVain(m minute) {
	m.counters[catalog.LMCacheLookups], m.counters[catalog.LMCacheStored], m.counters[catalog.LMCacheHits] = 1e5, 1e5, 0
}

func gpuAt(host string, busy float64) *measure.GPU {
	return &measure.GPU{GPUIdentity: catalog.GPUIdentity{Host: host, Index: "0"}, Steps: slices.Repeat([]measure.GPUReading{{{Integral: 60 * busy, Seconds: 60}}}, 10)}
}

func TestCases(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(minute, *measure.Group, *config.Config)
		// The findings as JSON must have all of want and none of not.
		want, not []string
	}{
		"calm": {
			func(minute, *measure.Group, *config.Config) {},
			[]string{"low_demand", "service_met", "cache_effective", "kv_headroom"}, []string{`"fault"`},
		},
		"a full cache that holds nothing up": {
			func(m minute, _ *measure.Group, _ *config.Config) { m.gauges[catalog.KVUsage] = 0.99 },
			nil, []string{`"fault"`, "kv_"},
		},
		"a queue is not low demand": {
			func(m minute, _ *measure.Group, _ *config.Config) { fillKV(m) },
			[]string{`"setting":"--kv-cache-dtype","proposed":"fp8"`}, []string{"low_demand"},
		},
		"another engine gets no flag of vLLM": {
			func(m minute, g *measure.Group, _ *config.Config) { fillKV(m); g.Replicas[0].Dialect = catalog.SGLang },
			[]string{idKVTokensCostly}, []string{"--"},
		},
		"the engine section gives current values": {
			func(m minute, _ *measure.Group, c *config.Config) {
				fillKV(m)
				c.Engine = config.Engine{Model: "m", TensorParallelSize: 2, Args: config.Arguments{"--kv_cache_dtype", "fp8"}}
			},
			[]string{`"setting":"--tensor-parallel-size","current":"2","proposed":"4"`}, nil,
		},
		"but not another model's": {
			func(m minute, _ *measure.Group, c *config.Config) {
				fillKV(m)
				c.Engine = config.Engine{Model: "other", Args: config.Arguments{"--kv-cache-dtype=fp8"}}
			},
			[]string{idKVTokensCostly}, []string{"current\":"},
		},
		"and the engine's own word wins": {
			func(m minute, g *measure.Group, c *config.Config) {
				fillKV(m)
				c.Engine = config.Engine{Model: "m", Args: config.Arguments{"--kv-cache-dtype=fp8"}}
				g.Replicas[0].Settings = model.LabelSet{catalog.KVTypeLabel: "auto"}
			},
			[]string{`"current":"auto","proposed":"fp8"`}, nil,
		},
		"low hits are a note": {
			func(m minute, _ *measure.Group, _ *config.Config) { m.counters[catalog.PrefixHits] = 1e4 },
			[]string{idLowPrefixReuse}, []string{`"fault"`},
		},
		"recounted hits support nothing": {
			func(m minute, _ *measure.Group, _ *config.Config) {
				m.counters[catalog.PrefixLookups], m.counters[catalog.PrefixHits] = 3e5, 1e4
			},
			nil, []string{idLowPrefixReuse, "cache_effective"},
		},
		"a bucket around the target proves no miss": {
			func(m minute, _ *measure.Group, _ *config.Config) { m.latencies[catalog.TTFT] = 0.24 },
			nil, []string{`"fault"`},
		},
		"slow for no visible reason": {
			func(m minute, _ *measure.Group, _ *config.Config) {
				m.latencies[catalog.TTFT], m.counters[catalog.PrefixHits] = 0.4, 9e4
			},
			[]string{idUnexplainedLatency}, []string{`"change"`},
		},
		"stalled": {
			func(m minute, _ *measure.Group, _ *config.Config) {
				clear(m.latencies)
				for signal := range m.counters {
					m.counters[signal] = 0
				}
			},
			[]string{idEngineStalled}, nil,
		},
		"down": {
			func(_ minute, g *measure.Group, _ *config.Config) { g.Down = timespan.Spans{{To: 120_000}} },
			[]string{idModelDown, "For 2m every"}, nil,
		},
		"LMCache has only what the GPU has": {
			func(m minute, _ *measure.Group, _ *config.Config) {
				m.counters[catalog.LMCacheLookups], m.counters[catalog.LMCacheHits], m.counters[catalog.ExternalHits] = 1e5, 7e4, 0
			},
			[]string{idLMCacheUnused}, []string{`"fault"`},
		},
		"stores without hits blame the seed": {
			func(m minute, _ *measure.Group, _ *config.Config) { storeInVain(m) },
			[]string{idLMCacheNeverHits, `"setting":"PYTHONHASHSEED"`}, nil,
		},
		"and the hash if the seed is set": {
			func(m minute, _ *measure.Group, c *config.Config) {
				storeInVain(m)
				c.Engine = config.Engine{Model: "m", Env: map[string]string{keyHashSeed: "0"}}
			},
			[]string{`"setting":"pre_caching_hash_algorithm"`}, []string{keyHashSeed},
		},
		"LMCache has no series": {
			func(_ minute, _ *measure.Group, c *config.Config) {
				c.Engine = config.Engine{Model: "m", LMCache: config.LMCache{Mode: config.CacheInProcess}}
			},
			[]string{idLMCacheNotExposed}, nil,
		},
		"GPUs 16 points apart": {
			func(_ minute, g *measure.Group, _ *config.Config) {
				g.GPUs = []*measure.GPU{gpuAt("a", 0.96), gpuAt("b", 0.8)}
			},
			[]string{idGPUImbalance, "96% on GPU 0 on a"}, []string{`"fault"`},
		},
		"GPUs 14 points apart": {
			func(_ minute, g *measure.Group, _ *config.Config) {
				g.GPUs = []*measure.GPU{gpuAt("a", 0.94), gpuAt("b", 0.8)}
			},
			nil, []string{idGPUImbalance},
		},
	} {
		t.Run(name, func(t *testing.T) {
			text, err := json.Marshal(Diagnose(caseOf(tc.change)))
			if err != nil {
				t.Fatal(err)
			}
			for _, word := range slices.Concat(tc.want, tc.not) {
				if has := strings.Contains(string(text), word); has != slices.Contains(tc.want, word) {
					t.Errorf("has %s: %t\n%s", word, has, text)
				}
			}
		})
	}
}

// Engines export different signals, so any may be missing or zero.
func TestMissingSignalsInventNoNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		findings := Diagnose(caseOf(func(m minute, _ *measure.Group, _ *config.Config) {
			clear(m.counters)
			clear(m.gauges)
			clear(m.latencies)
			for _, signal := range catalog.EngineSignals {
				switch v := rapid.SampledFrom([]float64{-1, 0, 0.02, 0.5, 0.99, 20, 1e5}).Draw(t, signal.Name); {
				case v < 0:
				case signal.IsGauge():
					m.gauges[signal] = v
				case signal.Kind == catalog.Histogram:
					m.latencies[signal] = v
				default:
					m.counters[signal] = v
				}
			}
		}))
		text, err := json.Marshal(findings)
		if err != nil || strings.Contains(string(text), "NaN") || strings.Contains(string(text), "Inf") {
			t.Fatalf("%v: %s", err, text)
		}
	})
}

func TestRank(t *testing.T) {
	during := func(fromHour, toHour int64) []Period {
		return []Period{{time.Unix(3600*fromHour, 0).UTC(), time.Unix(3600*toHour, 0).UTC()}}
	}
	ranked := Rank([]Finding{
		{ID: "service_met", Kind: Good},
		{ID: idLowDemand, Kind: Note, Harm: 50},
		{ID: idSequenceCap, Kind: Fault, Harm: 9, When: during(0, 2), Evidence: "a repeat"},
		{ID: idKVOvercommitted, Kind: Fault, Harm: 9, When: during(8, 9), Evidence: "an opposite"},
		{ID: idOutOfCapacity, Kind: Fault, Harm: 9, When: during(0, 2), Evidence: "a blur"},
		{ID: idKVOvercommitted, Kind: Fault, Harm: 0.5, Model: "other"},
		{ID: idSequenceCap, Kind: Fault, Harm: 1, When: during(1, 2), InIncident: true},
		{ID: idSequenceCap, Kind: Fault, Harm: 2, When: during(5, 6), InIncident: true, Evidence: "the worst"},
		{ID: idPrefillBudgetSmall, Kind: Fault, Harm: 1, When: during(10, 11), InIncident: true},
		{ID: idPrefillCrowdsDecode, Kind: Fault, Harm: 2.5, When: during(12, 13), InIncident: true},
	})
	var ids []string
	for _, f := range ranked {
		ids = append(ids, f.ID)
	}
	if want := []string{idSequenceCap, idPrefillCrowdsDecode, idKVOvercommitted, idLowDemand, "service_met"}; !slices.Equal(ids, want) {
		t.Fatalf("got %v, want %v", ids, want)
	}
	if f := ranked[0]; f.Evidence != "the worst" || f.Harm != 3 || !slices.Equal(f.When, slices.Concat(during(1, 2), during(5, 6))) {
		t.Errorf("merged into %+v", f)
	}
}
