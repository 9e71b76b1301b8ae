package main

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
)

func steady(change func(*work)) func(time.Duration) work {
	return fleettest.Always(changed(healthy(0), change))
}

func besidePeers(f *fleet, odd pod) {
	odd.Name, odd.Model = "m-9", "m"
	f.Add(pod{Name: "m-0", Model: "m", Work: healthy}, pod{Name: "m-1", Model: "m", Work: healthy}, odd)
}

func alone(f *fleet, w func(time.Duration) work, settings model.LabelSet) {
	f.Add(pod{Name: "m-0", Model: "m", Work: w, Settings: settings})
}

func queued(w *work) { w.Queue, w.Waiting = 4, 12 }

func TestTheFirstFindingNamesTheCause(t *testing.T) {
	full := changed(healthy(0), func(w *work) { queued(w); w.KV, w.GPUHits = 0.99, 0.03 })
	for name, c := range map[string]struct {
		write       func(*fleet)
		id, setting string
		replicas    []string
	}{
		"a cap with the cache three quarters full": {id: "sequence_cap", setting: "--max-num-seqs", write: func(f *fleet) {
			alone(f, steady(func(w *work) { queued(w); w.KV = 0.75 }), nil)
		}},
		"a cap with no latency series": {id: "sequence_cap", setting: "--max-num-seqs", write: func(f *fleet) {
			alone(f, steady(queued), nil)
			f.Series = slices.DeleteFunc(f.Series, func(s *fleettest.Series) bool { return strings.Contains(s.Name(), "_seconds_") })
		}},
		"hits collapse": {id: "kv_evicts_prefixes", setting: "--kv-offloading-size", write: func(f *fleet) {
			alone(f, fleettest.Between(20*minute, 2*hour, full, healthy(0)), nil)
		}},
		"the second tier is small": {id: "second_tier_too_small", setting: "--kv-offloading-size", write: func(f *fleet) {
			alone(f, fleettest.Always(full), model.LabelSet{"kv_offloading_size": "10"})
		}},
		"long prompts": {id: "prompts_too_long", write: func(f *fleet) {
			alone(f, steady(func(w *work) { w.Rate, w.Prompt, w.Prefill, w.GPUHits = 0.1, 24000, 2, 0 }), nil)
		}},
		"shedding": {id: "load_shedding", write: func(f *fleet) { alone(f, steady(func(w *work) { w.Shed = 1 }), nil) }},
		"adapters": {id: "lora_slots", setting: "--max-loras", write: func(f *fleet) {
			alone(f, steady(func(w *work) { w.Queue, w.Deferred = 2, 6 }), nil)
		}},
		"slow transfers": {id: "kv_transfers_slow", replicas: []string{"m-decode-5f4b8d7c9-m4v9t", "m-decode-5f4b8d7c9-q7x2m", "m-decode-5f4b8d7c9-x2k8p"}, write: func(f *fleet) {
			addPools(f, fleettest.Always(prefillWork), fleettest.Always(changed(decodeWork, func(w *work) { w.Queue, w.Deferred = 2, 6 })))
		}},
		"failing transfers": {id: "kv_transfers_fail", write: func(f *fleet) {
			alone(f, healthy, nil)
			f.Counter("vllm:nixl_num_failed_transfers_total", pod{Name: "m-0", Model: "m"}.Engine(0), 0.1)
		}},
		"a saturated prefill pool": {id: "prefill_pool_saturated", setting: "prefill replicas", replicas: []string{"m-prefill-7c9d6b5f4-x2k8p"}, write: func(f *fleet) {
			addPools(f, func(at time.Duration) work {
				return changed(prefillWork, func(w *work) { w.Queue, w.Waiting, w.Held = 4, 36, float64(at/minute%7) })
			}, fleettest.Always(decodeWork))
		}},
		"a late autoscaler": {id: "autoscaler_lags", write: func(f *fleet) {
			alone(f, fleettest.Between(20*minute, 30*minute, changed(healthy(0), queued), healthy(0)), nil)
			f.Add(pod{Name: "m-1", Model: "m", Work: healthy, From: 23 * minute, Ready: 29 * minute})
		}},
		"a failing pod": {id: "server_errors", replicas: []string{"m-9"}, write: func(f *fleet) {
			besidePeers(f, pod{Work: steady(func(w *work) { w.Failures = 1 })})
		}},
		"a slow pod": {id: "slow_replica", replicas: []string{"m-9"}, write: func(f *fleet) {
			besidePeers(f, pod{Work: steady(func(w *work) { w.ITL = 0.09 })})
		}},
		"a pod with other settings": {id: "replica_settings_differ", setting: "--gpu-memory-utilization", replicas: []string{"m-9"}, write: func(f *fleet) {
			besidePeers(f, pod{Work: fleettest.Always(full), Settings: model.LabelSet{"gpu_memory_utilization": "0.6"}})
		}},
		"half of the memory": {id: "gpu_memory_unused", setting: "--gpu-memory-utilization", write: func(f *fleet) {
			alone(f, healthy, model.LabelSet{"gpu_memory_utilization": "0.5"})
		}},
		"a moment": {id: diagnose.BriefSlowness, write: func(f *fleet) {
			alone(f, fleettest.Between(20*minute, 20*minute+time.Second, changed(healthy(0), queued), healthy(0)), nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cfg := fleettest.New(hour), config.Default()
			c.write(f)
			cfg.Prometheus.URL = f.Serve(t)
			findings := analyzeFleet(t, cfg, f).Findings
			first := findings[0]
			if first.ID != c.id || cmp.Or(first.Change, &diagnose.Change{}).Setting != c.setting || !slices.Equal(first.Replicas, c.replicas) {
				t.Errorf("%s on %q, with %+v: %s", first.ID, first.Replicas, first.Change, first.Evidence)
			}
		})
	}
}
