package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/dashboards"
	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/rules/backtest"
)

type (
	fleet = fleettest.Fleet
	pod   = fleettest.Pod
	work  = fleettest.Work
)

const hour, minute = time.Hour, time.Minute

var (
	healthy = fleettest.Always(fleettest.Healthy(3))
	down    = work{IsDown: true}
)

func changed(w work, change func(*work)) work {
	change(&w)
	return w
}

func withGPUs(f *fleet, p pod, busy float64, uuid string) {
	f.Add(p)
	f.AddGPU(p, uuid, busy, 92)
}

func addPools(f *fleet, prefill, decode func(time.Duration) work) {
	f.Add(pod{Name: "m-prefill-7c9d6b5f4-x2k8p", Model: "m", Work: prefill, Labels: model.LabelSet{"llm_d_ai_role": "prefill"}})
	for _, name := range []string{"m-decode-5f4b8d7c9-x2k8p", "m-decode-5f4b8d7c9-m4v9t", "m-decode-5f4b8d7c9-q7x2m"} {
		f.Add(pod{Name: name, Model: "m", Work: decode, Labels: model.LabelSet{"llm_d_ai_role": "decode"}})
	}
}

var (
	prefillWork = work{Rate: 9, Prompt: 4000, Output: 1, Prefill: 0.05, GPUHits: 0.1}
	decodeWork  = work{Rate: 3, Prompt: 4000, Output: 200, Prefill: 0.03, ITL: 0.02, ExternalHits: 1, Deferred: 2}
)

// agreements are histories of two hours, each with the objectives that it misses.
var agreements = map[string]struct {
	write func(*fleet)
	// extra is an objective beside the defaults.
	extra  slo.Objective
	missed []string
	// isUnusual says that only rules and dashboards that were fitted to the server can read it.
	isUnusual bool
}{
	"healthy and small, beside embeddings": {write: func(f *fleet) {
		f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Always(fleettest.Healthy(0.3))})
		f.Add(pod{Name: "e-0", Model: "e", Work: fleettest.Always(work{Rate: 60, Prompt: 300, Prefill: 0.03, Waiting: 2})})
	}},
	"a slow small namespace": {missed: []string{"m in small: ttft_p95"}, write: func(f *fleet) {
		f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Always(fleettest.Healthy(100))})
		f.Add(pod{Name: "m-0", Model: "m", Namespace: "small", Address: "b", Work: fleettest.Always(changed(fleettest.Healthy(1), func(w *work) { w.Queue = 3 }))})
	}},
	"prod is down and staging serves": {missed: []string{"m in prod: availability"}, write: func(f *fleet) {
		f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Between(hour, hour+20*minute, down, healthy(0))})
		f.Add(pod{Name: "m-0", Model: "m", Namespace: "staging", Address: "b", Work: healthy})
	}},
	"one of two models is dead": {missed: []string{"dead in prod: availability"}, write: func(f *fleet) {
		f.Add(pod{Name: "m-0", Model: "m", Work: healthy}, pod{Name: "dead-0", Model: "dead", Work: fleettest.Between(10*minute, 3*hour, down, healthy(0))})
	}},
	"a rollout fails": {missed: []string{"m in prod: availability"}, write: func(f *fleet) {
		f.Add(pod{Name: "m-7c9d6b5f4-x2k8p", Model: "m", Work: healthy, To: 30 * minute},
			pod{Name: "m-5f4b8d7c9-m4v9t", Model: "m", Work: healthy, From: 30 * minute, Ready: 9 * hour, To: hour},
			pod{Name: "m-7c9d6b5f4-q7x2m", Model: "m", Work: healthy, From: hour, Ready: hour + 6*minute})
	}},
	"scaled to zero, with an address used again": {write: func(f *fleet) {
		f.Add(pod{Name: "m-7c9d6b5f4-x2k8p", Model: "m", Address: "a", Work: healthy, To: 30 * minute},
			pod{Name: "m-7c9d6b5f4-q7x2m", Model: "m", Address: "a", Work: healthy, From: hour, Ready: hour + 6*minute})
		f.Desire("m", func(at time.Duration) float64 {
			return fleettest.Between(30*minute, hour, work{}, work{Rate: 1})(at).Rate
		})
	}},
	"one engine of four hangs": {missed: []string{"m in prod: availability"}, write: func(f *fleet) {
		hung := fleettest.Between(30*minute, hour, work{Held: 12, Waiting: 28}, healthy(0))
		f.Add(pod{Name: "m-0", Model: "m", Work: healthy, MoreEngines: []func(time.Duration) work{healthy, healthy, hung}})
	}},
	"transfers are no hits": {extra: slo.Saturated()[1], missed: []string{"m in prod: cache_hit_ratio"}, write: func(f *fleet) {
		addPools(f, fleettest.Always(prefillWork), fleettest.Always(decodeWork))
	}},
	"the prefill pool is down": {missed: []string{"m in prod: availability"}, write: func(f *fleet) {
		addPools(f, fleettest.Between(hour, hour+20*minute, down, prefillWork), fleettest.Between(hour, hour+20*minute, work{}, decodeWork))
	}},
	"LMCache hits on older vLLM": {extra: slo.Saturated()[1], write: func(f *fleet) {
		p := pod{Name: "m-0", Model: "m", Work: fleettest.Always(changed(healthy(0), func(w *work) { w.GPUHits = 0.1 }))}
		f.Add(p)
		f.Drop("vllm:prompt_tokens_cached_total", "vllm:prompt_tokens_by_source_total")
		worker := p.Target().Merge(model.LabelSet{"model_name": "m", "worker_id": "0"})
		f.Counter("lmcache:num_lookup_tokens_total", worker, 3000)
		f.Counter("lmcache:num_lookup_hits_total", worker, 2400)
	}},
	"5xx replies bypass the tap": {missed: []string{"m in prod: error_ratio"}, write: func(f *fleet) {
		p := pod{Name: "m-0", Model: "m", Work: fleettest.Always(changed(healthy(0), func(w *work) { w.Failures = 0.06 }))}
		f.Add(p)
		f.AddTap(p, "tap", healthy(0))
	}},
	"clients give up waiting": {missed: []string{"m in prod: ttft_p95"}, write: func(f *fleet) {
		p := pod{Name: "m-0", Model: "m", Work: healthy}
		f.Add(p)
		f.Counter("booster_tap_requests_total", f.AddTap(p, "tap", healthy(0)).Merge(model.LabelSet{"outcome": "abandoned_before_first_token"}), 1)
	}},
	"a tap has the address of its slow engine": {missed: []string{"m in prod: itl_p95"}, write: func(f *fleet) {
		slow := pod{Name: "m-0", Model: "m", Work: fleettest.Always(changed(healthy(0), func(w *work) { w.ITL = 0.3 }))}
		f.Add(slow, pod{Name: "m-1", Model: "m", Work: healthy})
		f.AddTap(slow, "m-0:8000", healthy(0))
	}},
	"two jobs scrape the slow replica": {write: func(f *fleet) {
		// It has 4% of the requests, which would be 8% if it counted twice.
		f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Always(changed(fleettest.Healthy(1), func(w *work) { w.Queue = 3 }))})
		for _, s := range f.Series {
			f.Series = append(f.Series, s.Scaled(model.LabelSet{model.JobLabel: "other"}, 1))
		}
		f.Add(pod{Name: "m-1", Model: "m", Work: fleettest.Always(fleettest.Healthy(24))})
	}},
	"a gauge for each API process": {extra: slo.Objective{Figure: named("kv_usage"), Comparison: slo.AtLeast, Target: 0.15}, write: func(f *fleet) {
		p := pod{Name: "m-0", Model: "m", Work: healthy}
		f.Add(p)
		f.Drop("vllm:kv_cache_usage_perc")
		for pid, used := range map[model.LabelValue]float64{"1": 0, "2": 0.2, "3": 0} {
			f.Level("vllm:kv_cache_usage_perc", p.Engine(0).Merge(model.LabelSet{"pid": pid}), used)
		}
	}},
	"counters without _total": {isUnusual: true, missed: []string{"m in prod: ttft_p95"}, write: func(f *fleet) {
		f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Always(changed(healthy(0), func(w *work) { w.Queue = 3 }))})
		for _, s := range f.Series {
			if name, isVLLM := strings.CutPrefix(s.Name(), "vllm:"); isVLLM {
				s.Labels[model.MetricNameLabel] = model.LabelValue("ray_vllm_" + strings.TrimSuffix(name, "_total"))
			}
		}
	}},
	"pods of one name have their own GPUs": {extra: slo.Saturated()[2], missed: []string{"m in b: gpu_utilization"}, write: func(f *fleet) {
		withGPUs(f, pod{Name: "m-0", Model: "m", Namespace: "a", Address: "a", Work: healthy}, 95, "GPU-0")
		withGPUs(f, pod{Name: "m-0", Model: "m", Namespace: "b", Address: "b", Work: healthy}, 20, "GPU-1")
	}},
	"shares of a GPU": {extra: slo.Saturated()[2], write: func(f *fleet) {
		p := pod{Name: "m-0", Model: "m", Work: healthy}
		f.Add(p)
		f.Level("DCGM_FI_DEV_GPU_UTIL", f.AddGPU(p, "GPU-0", 96, 92).Merge(model.LabelSet{"vgpu": "1", "pod_uid": "u"}), 26)
	}},
	"AMD's GPUs": {extra: slo.Saturated()[2], isUnusual: true, write: func(f *fleet) {
		f.Add(pod{Name: "m-0", Model: "m", Work: healthy})
		f.Level("gpu_gfx_activity", model.LabelSet{model.JobLabel: "amd", model.InstanceLabel: "n:5000", "gpu_id": "0", "gpu_uuid": "1"}, 97)
	}},
}

func named(name string) figure.Figure {
	f, _ := figure.Named(name)
	return f
}

func TestReportsDashboardsAndRulesAgree(t *testing.T) {
	for name, c := range agreements {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cfg := fleettest.New(2*hour), config.Default()
			c.write(f)
			if cfg.Prometheus.URL = f.Serve(t); c.extra.Target > 0 {
				cfg.Objectives = append(cfg.Objectives, c.extra)
			}
			r := analyzeFleet(t, cfg, f)
			var missed []string
			for _, m := range r.Models {
				for _, o := range m.Objectives {
					if o.Verdict != slo.Met {
						missed = append(missed, strings.TrimSuffix(m.ID().String()+": "+o.Name()+" "+string(o.Verdict), " missed"))
					}
				}
			}
			if diff := cmp.Diff(c.missed, missed); diff != "" {
				t.Errorf("the report: %s", diff)
			}
			for _, isFitted := range []bool{true, c.isUnusual} {
				w := writerFor(t, cfg, f, isFitted)
				requireTiles(t, cfg, w, r)
				requireAlerts(t, w, r, replay(t, cfg, w, f.Span()))
			}
		})
	}
}

func analyzeFleet(t *testing.T, cfg *config.Config, f *fleet) *analyzer.Result {
	t.Helper()
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	r, err := a.Analyze(t.Context(), f.Span())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func writerFor(t *testing.T, cfg *config.Config, f *fleet, isFitted bool) query.Writer {
	t.Helper()
	client, scope, err := inventory.Connect(cfg)
	found := inventory.Expected()
	if err == nil && isFitted {
		found, err = inventory.Read(t.Context(), client, scope, f.Span())
	}
	if err != nil {
		t.Fatal(err)
	}
	w, err := inventory.Writer(cfg, found)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// requireTiles holds the dashboards' tiles to the verdicts of a report.
func requireTiles(t *testing.T, cfg *config.Config, w query.Writer, r *analyzer.Result) {
	t.Helper()
	generated, err := dashboards.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	boards, grafana := grafanatest.Parse(t, generated), grafanatest.Grafana{URL: cfg.Prometheus.URL, From: r.Range.Start, To: r.Range.End}
	for _, m := range r.Models {
		chosen := grafana.Choosing("model", m.Name).Choosing("namespace", string(m.Labels["namespace"]))
		for _, o := range m.Objectives {
			if tile := chosen.Read(t, boards, "", o.Figure.Title+" "+report.Target(o.Objective)); tile.Verdict != string(o.Verdict) {
				t.Errorf("fitted %t: %s of %s is %s, and its tile has %+v", w.Fitted, o.Name(), m.ID(), o.Verdict, tile)
			}
		}
	}
}

// requireAlerts requires an alert for each missed objective that has alerts, and none where all are met.
func requireAlerts(t *testing.T, w query.Writer, r *analyzer.Result, firings []backtest.Firing) {
	t.Helper()
	for _, m := range r.Models {
		own := slices.DeleteFunc(slices.Clone(firings), func(f backtest.Firing) bool { return !w.Of(f.Labels).Is(m.ID()) })
		if *m.Score == 100 && len(own) > 0 {
			t.Errorf("fitted %t: %s met every objective, and %v fired", w.Fitted, m.ID(), own)
		}
		for _, o := range m.Objectives {
			hasAlerts := o.Figure.IsService() || o.Figure == figure.CacheHitRatio
			hasFired := slices.ContainsFunc(own, func(f backtest.Firing) bool { return string(f.Labels["sla"]) == o.Name() })
			if hasAlerts && hasFired != (o.Verdict == slo.Missed) {
				t.Errorf("fitted %t: %s of %s is %s, and %v fired", w.Fitted, o.Name(), m.ID(), o.Verdict, own)
			}
		}
	}
}
