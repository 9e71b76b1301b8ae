package fleettest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
)

// Work is what one engine does between two scrapes. Times are in seconds.
type Work struct {
	// IsDown fails the scrape. The counters start again after it.
	IsDown bool
	// Rate counts the requests a second that succeed, Failures those that get a 5xx, and Shed those turned away.
	Rate, Failures, Shed float64
	// Prompt and Output are a request's tokens.
	Prompt, Output float64
	// A first token takes Queue and then Prefill.
	Queue, Prefill, ITL float64
	// GPUHits and ExternalHits are shares of the prompts.
	GPUHits, ExternalHits float64
	// Held requests are running without progress.
	Held, Waiting, Deferred, KV, Preemptions float64
}

// Healthy returns the work of an engine that meets the default objectives with ease.
func Healthy(rate float64) Work {
	return Work{Rate: rate, Prompt: 1000, Output: 100, Prefill: 0.05, ITL: 0.02, GPUHits: 0.6, KV: 0.2}
}

// Always returns work that never changes.
func Always(w Work) func(time.Duration) Work { return func(time.Duration) Work { return w } }

// Between returns the usual work, with other work from one time to another.
func Between(from, to time.Duration, other, usual Work) func(time.Duration) Work {
	return func(at time.Duration) Work {
		if from <= at && at < to {
			return other
		}
		return usual
	}
}

// A Pod is one scrape target. Its name is also its address, unless Address is set.
type Pod struct {
	Name, Model, Namespace, Address string
	// Labels are further ones of the target, and Settings those of vllm:cache_config_info.
	Labels, Settings model.LabelSet
	// It is a target from From until To, or else the end, and answers from Ready.
	From, Ready, To time.Duration
	Work            func(time.Duration) Work
	// MoreEngines are its further data-parallel engines.
	MoreEngines []func(time.Duration) Work
}

// Target returns the labels that the scrape adds.
func (p Pod) Target() model.LabelSet {
	return p.Labels.Merge(model.LabelSet{
		model.JobLabel: "vllm", "namespace": model.LabelValue(cmp.Or(p.Namespace, "prod")),
		"pod": model.LabelValue(p.Name), model.InstanceLabel: model.LabelValue(cmp.Or(p.Address, p.Name) + ":8000"),
	})
}

// Engine returns the labels of an engine's series.
func (p Pod) Engine(index int) model.LabelSet {
	return p.Target().Merge(model.LabelSet{"model_name": model.LabelValue(p.Model), "engine": model.LabelValue(strconv.Itoa(index))})
}

// Add adds the series of pods.
func (f *Fleet) Add(pods ...Pod) {
	for _, p := range pods {
		s := scrape{fleet: f, target: p.Target()}
		for s.at = p.From; s.at <= f.Length && (p.To == 0 || s.at < p.To); s.at += Interval {
			if s.at < p.Ready || p.Work(s.at).IsDown {
				s.set("up", s.target, 0)
				s.totals = nil
				continue
			}
			if s.totals == nil {
				s.totals, s.started, s.seconds = map[*Series]float64{}, s.at, 0
			}
			s.set("up", s.target, 1)
			s.set("process_start_time_seconds", s.target, float64(Start.Add(s.started-time.Second).Unix()))
			for i, work := range append([]func(time.Duration) Work{p.Work}, p.MoreEngines...) {
				s.engine(p.Engine(i), work(s.at))
			}
			settings := model.LabelSet{"block_size": "16", "num_gpu_blocks": "30000", "enable_prefix_caching": "True", "gpu_memory_utilization": "0.92", "engine": "0"}
			s.set("vllm:cache_config_info", s.target.Merge(settings).Merge(p.Settings), 1)
			s.seconds = Interval.Seconds()
		}
	}
}

// A scrape writes one page of a pod.
type scrape struct {
	fleet       *Fleet
	target      model.LabelSet
	at, started time.Duration
	// seconds is the time since the last page of the same process.
	seconds float64
	totals  map[*Series]float64
}

func (s *scrape) set(name string, set model.LabelSet, v float64) {
	s.fleet.series(name, set).Values[s.at] = v
}

func (s *scrape) count(name string, set model.LabelSet, perSecond float64) {
	series := s.fleet.series(name, set)
	s.totals[series] += perSecond * s.seconds
	series.Values[s.at] = s.totals[series]
}

// observe adds samples that all have one value.
func (s *scrape) observe(name string, set model.LabelSet, edges []float64, perSecond, sample float64) {
	for _, edge := range append(slices.Clip(edges), math.Inf(1)) {
		within := perSecond
		if sample > edge {
			within = 0
		}
		s.count(name+"_bucket", with(set, model.BucketLabel, fmt.Sprint(edge)), within)
	}
	s.count(name+"_count", set, perSecond)
	s.count(name+"_sum", set, perSecond*sample)
}

func with(set model.LabelSet, name model.LabelName, v string) model.LabelSet {
	return set.Merge(model.LabelSet{name: model.LabelValue(v)})
}

func (s *scrape) engine(set model.LabelSet, w Work) {
	prompts, gaps := w.Rate*w.Prompt, max(w.Output-1, 0)
	s.count("vllm:generation_tokens_total", set, w.Rate*w.Output)
	s.count("vllm:prompt_tokens_total", set, prompts)
	s.count("vllm:prompt_tokens_cached_total", set, prompts*(w.GPUHits+w.ExternalHits))
	for source, share := range map[string]float64{"local_cache_hit": w.GPUHits, "external_kv_transfer": w.ExternalHits, "local_compute": 1 - w.GPUHits - w.ExternalHits} {
		s.count("vllm:prompt_tokens_by_source_total", with(set, "source", source), prompts*share)
	}
	s.count("vllm:prefix_cache_queries_total", set, prompts)
	s.count("vllm:prefix_cache_hits_total", set, prompts*w.GPUHits)
	s.count("vllm:num_preemptions_total", set, w.Preemptions)
	s.count("vllm:request_success_total", with(set, "finished_reason", "stop"), w.Rate)
	s.count("vllm:admission_rejections_total", set, w.Shed)

	replies := s.target.Merge(model.LabelSet{"handler": "/v1/chat/completions", "method": "POST"})
	s.count("http_requests_total", with(replies, "status", "2xx"), w.Rate)
	s.count("http_requests_total", with(replies, "status", "5xx"), w.Failures+w.Shed)

	coarse := []float64{0.3, 1, 5, 30, 120}
	s.observe("vllm:time_to_first_token_seconds", set, catalog.VLLMEdges[catalog.TTFT], w.Rate, w.Queue+w.Prefill)
	s.observe("vllm:inter_token_latency_seconds", set, catalog.VLLMEdges[catalog.ITL], w.Rate*gaps, w.ITL)
	s.observe("vllm:request_queue_time_seconds", set, coarse, w.Rate, w.Queue)
	s.observe("vllm:request_prefill_time_seconds", set, coarse, w.Rate, w.Prefill)

	s.set("vllm:num_requests_running", set, w.Held+w.Rate*(w.Prefill+gaps*w.ITL))
	s.set("vllm:num_requests_waiting", set, w.Waiting+w.Deferred)
	s.set("vllm:num_requests_waiting_by_reason", with(set, "reason", "capacity"), w.Waiting)
	s.set("vllm:num_requests_waiting_by_reason", with(set, "reason", "deferred"), w.Deferred)
	s.set("vllm:kv_cache_usage_perc", set, w.KV)
}

// Desire adds what kube-state-metrics says of a Deployment in prod.
func (f *Fleet) Desire(workload string, replicas func(time.Duration) float64) {
	set := model.LabelSet{model.JobLabel: "kube-state-metrics", model.InstanceLabel: "kube:8080", "namespace": "prod", "deployment": model.LabelValue(workload)}
	f.Gauge("kube_deployment_spec_replicas", set, replicas)
}

// AddGPU adds dcgm-exporter's readings of a pod's GPU of 80 GB, in percent, and returns their labels.
func (f *Fleet) AddGPU(p Pod, uuid string, busy, memory float64) model.LabelSet {
	target := model.LabelSet{model.JobLabel: "dcgm", model.InstanceLabel: "node:9400", "namespace": "gpu-operator", "pod": "dcgm-x2k8p"}
	set := target.Merge(model.LabelSet{
		"UUID": model.LabelValue(uuid), "gpu": model.LabelValue(uuid[len(uuid)-1:]), "modelName": "NVIDIA H100 80GB HBM3",
		"exported_namespace": p.Target()["namespace"], "exported_pod": model.LabelValue(p.Name),
	})
	f.Level("up", target, 1)
	f.Level("DCGM_FI_DEV_GPU_UTIL", set, busy)
	f.Level("DCGM_FI_DEV_FB_USED", set, 810*memory)
	f.Level("DCGM_FI_DEV_FB_FREE", set, 810*(100-memory))
	return set
}

// AddTap adds a tap at an address, through which so many requests a second succeed.
func (f *Fleet) AddTap(p Pod, address string, w Work) model.LabelSet {
	target := p.Target().Merge(model.LabelSet{model.JobLabel: "tap", model.InstanceLabel: model.LabelValue(address)})
	set := with(target, "model_name", p.Model)
	f.Level("up", target, 1)
	f.Counter("booster_tap_output_tokens_total", set, w.Rate*w.Output)
	f.Counter("booster_tap_requests_total", with(set, "outcome", "ok"), w.Rate)
	f.Counter("booster_tap_requests_total", with(set, "outcome", "server_error"), w.Failures)
	return set
}
