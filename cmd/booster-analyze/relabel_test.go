package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
)

// A disguise returns what becomes of one series of a pod. None changes what the pod did.
type disguise func(*fleettest.Series) []*fleettest.Series

var disguises = map[string]disguise{
	"relabelled": func(s *fleettest.Series) []*fleettest.Series {
		return []*fleettest.Series{s.Scaled(model.LabelSet{"team": "search", "node": "n-" + s.Labels["pod"]}, 1)}
	},
	"scraped by two jobs": func(s *fleettest.Series) []*fleettest.Series {
		return []*fleettest.Series{s, s.Scaled(model.LabelSet{model.JobLabel: "second", "service": "second"}, 1)}
	},
	"scraped by two servers": func(s *fleettest.Series) []*fleettest.Series {
		return []*fleettest.Series{s.Scaled(model.LabelSet{"prometheus_replica": "0"}, 1), s.Scaled(model.LabelSet{"prometheus_replica": "1"}, 1)}
	},
	"split between engines": func(s *fleettest.Series) []*fleettest.Series {
		if s.Labels["engine"] == "" || s.Name() == "vllm:kv_cache_usage_perc" || s.Name() == "vllm:cache_config_info" {
			return []*fleettest.Series{s}
		}
		return []*fleettest.Series{s.Scaled(nil, 0.25), s.Scaled(model.LabelSet{"engine": "1"}, 0.75)}
	},
	"gauges repeated for each process": func(s *fleettest.Series) []*fleettest.Series {
		if !strings.HasPrefix(s.Name(), "vllm:num_requests") && s.Name() != "vllm:kv_cache_usage_perc" {
			return []*fleettest.Series{s}
		}
		return []*fleettest.Series{s.Scaled(model.LabelSet{"pid": "1"}, 0), s.Scaled(model.LabelSet{"pid": "2"}, 1)}
	},
}

func randomFleet(rng *rand.Rand) *fleet {
	f := fleettest.New(hour / 2)
	for i := range 2 + rng.IntN(3) {
		w := fleettest.Healthy(1 + 9*rng.Float64())
		w.Queue, w.GPUHits, w.Failures, w.Waiting, w.KV = rng.Float64(), rng.Float64(), rng.Float64()/10, rng.Float64(), rng.Float64()
		crash := fleettest.Interval * 10 << rng.IntN(5) // Some are after the end.
		f.Add(pod{Name: fmt.Sprint("m-", i), Model: []string{"a", "b"}[rng.IntN(2)], Work: fleettest.Between(crash, crash+2*minute, down, w)})
	}
	return f
}

func TestRelabellingCopyingAndSplittingLeaveEveryTotal(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			rng, cfg := rand.New(rand.NewPCG(seed, 14)), config.Default()
			plain := randomFleet(rng)
			cfg.Prometheus.URL = plain.Serve(t)
			want := analyzeFleet(t, cfg, plain)
			victim := model.LabelValue(fmt.Sprint("m-", rng.IntN(2)))
			for name, change := range disguises {
				f := fleettest.New(plain.Length)
				for _, s := range plain.Series {
					if s.Labels["pod"] == victim {
						f.Series = append(f.Series, change(s)...)
					} else {
						f.Series = append(f.Series, s)
					}
				}
				cfg.Prometheus.URL = f.Serve(t)
				got := analyzeFleet(t, cfg, f)
				for figure, w := range want.Figures {
					// The highest reading of one engine depends on how many there are.
					if g := got.Figures[figure]; math.Abs(g.Value-w.Value) > 1e-6*w.Value && !strings.Contains(figure, "_max") {
						t.Errorf("%s: %s is %v, and was %v", name, figure, g, w)
					}
				}
				if n, before := len(got.Models[0].Replicas), len(want.Models[0].Replicas); n != before {
					t.Errorf("%s: %d replicas became %d", name, before, n)
				}
			}
		})
	}
}

func TestAnAddressThatAlternatesGivesNoFigures(t *testing.T) {
	f, cfg := fleettest.New(hour), config.Default()
	f.Gauge("vllm:generation_tokens_total", pod{Name: "service", Model: "m"}.Engine(0), func(at time.Duration) float64 {
		return []float64{307_200, 256_000}[at/fleettest.Interval%2]
	})
	cfg.Prometheus.URL = f.Serve(t)
	a, err := analyzer.New(cfg)
	if err == nil {
		_, err = a.Analyze(t.Context(), f.Span())
	}
	if err == nil || !strings.Contains(err.Error(), "load balancer") {
		t.Errorf("got %v", err)
	}
}
