package dashboards_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/figure"
	"gpubooster/internal/sim"
)

var (
	start = time.Date(2026, 3, 9, 10, 0, 0, 0, time.UTC)
	end   = start.Add(30 * time.Minute)
)

const (
	// oddModel has what regular expressions, PromQL strings and Grafana give a meaning.
	oddModel   = `org/a.b+(c)|"d" 'e' \$model [[instance]]`
	otherModel = "plain"
	preset     = "preset: saturated-8xh100"
	overrides  = preset + "\n" + `models: {"org/a.b+(c)|\"d\" 'e' \\$model [[instance]]": {objectives: {throughput: 100, ttft_p95: 10ms}}}`
	// moreFigures has an objective for each way to compute a figure that the defaults lack.
	moreFigures = `objectives: {total_throughput: 1, peak_output_tokens_per_second: 1, low_output_tokens_per_second: 1,
  peak_total_tokens_per_second: 1, low_total_tokens_per_second: 1, gpu_cache_hit_ratio: {min: 0.1}, external_cache_hit_ratio: {min: 0.1},
  lmcache_hit_ratio: 0.1, requests: 1, request_rate: 1, running_requests: {max: 500}, kv_usage: 0.9, kv_usage_max: 0.9,
  ttft_mean: 1s, e2e_p99.9: 60s, prompt_length_p50: {min: 10}, gpu_power: 700, lmcache_retrieve_time_mean: 1s}`
)

// A history writes made-up series beside those of the simulator.
type history struct {
	*embedded.History
	err error
}

func (h *history) sample(at time.Time, v float64, name string, pairs ...string) {
	h.err = cmp.Or(h.err, h.Sample(labels.FromStrings(append([]string{"__name__", name}, pairs...)...), at, v))
}

// series writes a sample every 30 seconds, from a function of the seconds since the start.
func (h *history) series(value func(float64) float64, name string, pairs ...string) {
	for at := start; !at.After(end); at = at.Add(30 * time.Second) {
		h.sample(at, value(at.Sub(start).Seconds()), name, pairs...)
	}
}

func level(v float64) func(float64) float64 { return func(float64) float64 { return v } }

func rising(perSecond float64) func(float64) float64 {
	return func(s float64) float64 { return perSecond * s }
}

func (h *history) play(t *testing.T, s sim.Scenario, also func(sim.Scrape)) sim.Truth {
	truth, err := sim.Play(t.Context(), s, func(scrape sim.Scrape) error {
		if scrape.Job == sim.GPUJob && scrape.Time.Equal(s.Start) {
			return nil // This reading covers no time, so it has no part in the truth.
		}
		if also != nil {
			also(scrape)
		}
		return h.Scrape(scrape.Time, scrape.Job, scrape.Instance, scrape.Up, scrape.Gatherer)
	})
	h.err = cmp.Or(h.err, err)
	return truth
}

func blocks(t *testing.T, write func(*history)) string {
	t.Helper()
	return embeddedtest.Blocks(t, func(to *embedded.History) error {
		h := &history{History: to}
		write(h)
		return h.err
	})
}

func serve(t *testing.T, write func(*history)) grafanatest.Grafana {
	t.Helper()
	return grafanatest.Grafana{URL: embeddedtest.ServeDir(t, blocks(t, write)), From: start, To: end}
}

// scenario has steady traffic on hosts of two GPUs.
func scenario(model string, load float64, hosts ...string) sim.Scenario {
	s := sim.HealthyDay(start)
	c := s.Replicas[0].Config
	c.ServedModelName, c.TensorParallelSize = model, 2
	s.Duration, s.Load, s.Replicas = end.Sub(start), sim.ConstantLoad(load), nil
	for _, host := range hosts {
		s.Replicas = append(s.Replicas, sim.Replica{Host: host, Config: c})
	}
	return s
}

// A fleet serves two models. The odd one has LMCache, a crash, a burst of errors
// within one scrape, and both GPU exporters. The other has only dcgm-exporter.
type fleet struct {
	blocks     string
	odd, other sim.Truth
}

func newFleet(t *testing.T) (f fleet) {
	t.Helper()
	f.blocks = blocks(t, func(h *history) {
		s := scenario(oddModel, 3, "a", "b")
		s.Outages = []sim.Outage{{Host: "b", From: 20*time.Minute + time.Second, For: 3 * time.Minute}}
		s.ErrorBursts = []sim.ErrorBurst{{From: 7*time.Minute + time.Second, For: 20 * time.Second, Share: 1}}
		f.odd = h.play(t, s, h.exporter)
		f.other = h.play(t, scenario(otherModel, 0.5, "c"), nil)

		// This tap sees too little to speak for its model.
		h.tap(map[string]float64{"ok": 0.01}, nil, "instance", "a:9412", "model_name", oddModel)

		for _, host := range []string{"a", "b"} {
			target := []string{"job", sim.EngineJob, "instance", host + ":8000"}
			engine := slices.Concat(target, []string{"model_name", oddModel})
			h.series(rising(10), "vllm:spec_decode_num_draft_tokens_total", engine...)
			h.series(rising(7), "vllm:spec_decode_num_accepted_tokens_total", engine...)
			for _, worker := range []string{"0", "1"} {
				for name, value := range map[string]func(float64) float64{
					"num_lookup_tokens_total": rising(100), "num_lookup_hits_total": rising(40), "num_stored_tokens_total": rising(60),
					"local_cpu_evict_keys_count_total": rising(1), "local_cache_usage": level(1 << 30),
					"time_to_retrieve_count": rising(2), "time_to_retrieve_sum": rising(0.1),
				} {
					h.series(value, "lmcache:"+name, append(target, "model_name", "/models/odd", "served_model_name", oddModel, "worker_id", worker)...)
				}
			}
		}
	})
	embeddedtest.Record(t, f.blocks, recordsFor(t, preset), start, end.Add(figure.EventsWindow))
	return f
}

// exporter repeats a scrape of dcgm-exporter as our exporter would have it.
func (h *history) exporter(s sim.Scrape) {
	if s.Job != sim.GPUJob {
		return
	}
	seconds := s.Time.Sub(start).Seconds()
	target := []string{"job", "booster", "instance", s.Host + ":9835"}
	engine := []string{"engine", "http://127.0.0.1:8000", "model_name", oddModel}
	h.sample(s.Time, 1, "booster_collector_success", append(target, "collector", "gpu")...)
	h.sample(s.Time, 0, "booster_engine_stalled_seconds", slices.Concat(target, engine)...)
	h.sample(s.Time, 1e6*seconds, "booster_output_tokens_total", slices.Concat(target, engine)...) // No panel may add this to the engine's.
	launcher := slices.Concat([]string{"job", "launcher", "instance", s.Host + ":9411"}, engine)
	for state, v := range map[string]float64{"starting": 0, "ready": 0, "sleeping": 1} {
		h.sample(s.Time, v, "booster_launcher_state", append(slices.Clone(launcher), "state", state)...)
	}
	h.sample(s.Time, 2, "booster_launcher_restarts_total", append(slices.Clone(launcher), "cause", "hang")...)
	h.sample(s.Time, 480, "booster_launcher_startup_seconds", launcher...)
	for _, g := range s.GPUs {
		gpu := slices.Concat(target, []string{"gpu", strconv.Itoa(g.Index), "uuid", g.UUID})
		for name, v := range map[string]float64{
			"up": 1, "utilization_ratio": g.Busy, "power_watts": g.PowerWatts, "temperature_celsius": g.TemperatureCelsius,
			"memory_used_bytes": float64(g.MemoryUsedBytes), "memory_total_bytes": float64(g.MemoryUsedBytes + g.MemoryFreeBytes + g.MemoryReservedBytes),
			"energy_joules_total": 500 * seconds, "sm_clock_hertz": 1.9e9, "sm_active_ratio": 0.5, "tensor_active_ratio": 0.2, "dram_active_ratio": 0.6,
		} {
			h.sample(s.Time, v, "booster_gpu_"+name, gpu...)
		}
		h.sample(s.Time, 1, "booster_gpu_engine_info", slices.Concat(gpu, engine)...)
		h.sample(s.Time, 1, "booster_gpu_xid_errors_total", append(gpu, "xid", "31")...)
		h.sample(s.Time, 0, "booster_gpu_ecc_errors_total", append(gpu, "type", "uncorrected")...)
		for _, reason := range []string{"power_cap", "sw_thermal", "hw_thermal"} {
			h.sample(s.Time, seconds/10, "booster_gpu_throttled_seconds_total", append(gpu, "reason", reason)...)
		}
		h.sample(s.Time, 31, "DCGM_FI_DEV_XID_ERRORS", "job", s.Job, "instance", s.Instance, "gpu", strconv.Itoa(g.Index), "UUID", g.UUID)
	}
}

func TestFleet(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.check(t, embeddedtest.ServeDir(t, f.blocks))
}

func (f fleet) check(t *testing.T, url string) {
	g := grafanatest.Grafana{URL: url, From: start, To: end}
	defaults := generate(t, preset, nil)
	t.Run("every query has data", func(t *testing.T) {
		checkData(t, g, defaults)
		checkData(t, g, generate(t, moreFigures, nil)[:1])
		checkData(t, g.Choosing("model", oddModel), generate(t, "", &g))
	})
	t.Run("recorded series", func(t *testing.T) { f.checkRecorded(t, g) })
	t.Run("variables", func(t *testing.T) {
		for _, tc := range []struct {
			board    int
			variable string
			want     []string
		}{
			{0, "model", []string{oddModel, otherModel}},
			{1, "instance", []string{"a:8000", "b:8000"}},
			{2, "lmcache", []string{"a:8000", "b:8000"}},
			{3, "exporter", []string{"a:9400", "a:9835", "b:9400", "b:9835", "c:9400"}},
		} {
			if got := g.Choosing("model", oddModel).Options(t, defaults[tc.board], tc.variable); !slices.Equal(got, tc.want) {
				t.Errorf("%s offers %q, want %q", tc.variable, got, tc.want)
			}
		}
	})
	t.Run("truth", func(t *testing.T) {
		checkTruth(t, g.Choosing("model", oddModel), defaults, f.odd)
		g.Choosing("model", otherModel).Read(t, defaults, "", "Throughput ≥ 20,000 tok/s").Want(t, "worst value", throughput(f.other), 0.01)
		g.Read(t, defaults, "", "Engine state").Want(t, "a:9411 http://127.0.0.1:8000", 2, 0)
		g.Read(t, defaults, "", "Data").Want(t, "data", 1, 0)
		g.Read(t, defaults, "", "LMCache tokens").Want(t, "found", 2*40, 1e-9)
	})
	t.Run("a GPU counts once", func(t *testing.T) {
		g.Read(t, defaults, "", "GPUs").Want(t, "read", 6, 0)
		g.Choosing("model", oddModel, otherModel).Read(t, defaults, "", "GPUs").Want(t, "read", 6, 0)
		g.Choosing("model", oddModel).Read(t, defaults, "", "GPUs").Want(t, "read", 4, 0)
		g.Choosing("exporter", "a:9400").Read(t, defaults, "", "GPUs").Want(t, "read", 2, 0)
		if r := g.Choosing("model", otherModel).Read(t, defaults, "", "GPUs"); len(r.Values) > 0 {
			t.Errorf("nothing ties a GPU to this model, but it has %v", r.Values)
		}
	})
	t.Run("overrides", func(t *testing.T) {
		boards := generate(t, overrides, &g)
		checkStructure(t, boards)
		forOdd := fmt.Sprintf(" for {model_name=%q}", oddModel)
		own := g.Read(t, boards, "", "Throughput ≥ 100 tok/s"+forOdd)
		own.Want(t, "worst value", throughput(f.odd), 0.01)
		own.WantVerdict(t, "met")
		g.Read(t, boards, "", "TTFT p95 ≤ 10 ms"+forOdd).WantVerdict(t, "missed")
		g.Read(t, boards, "", "Throughput ≥ 20,000 tok/s").Want(t, "worst value", throughput(f.other), 0.01)
	})
}

func checkData(t *testing.T, g grafanatest.Grafana, boards []grafanatest.Board) {
	t.Helper()
	for _, b := range boards {
		for _, v := range b.Templating.List[1:] {
			isIdentity := v.Name == "cluster" || v.Name == "namespace" // These fleets have neither.
			if len(g.Options(t, b, v.Name)) == 0 && !isIdentity {
				t.Errorf("%s: the variable %s offers nothing", b.UID, v.Name)
			}
		}
		for _, p := range b.Panels {
			if p.Type == "text" {
				t.Errorf("%s: %s", b.UID, p.Options.Content)
			}
			for _, q := range p.Targets {
				needsWholeTap := p.Title == "Abandoned requests" || p.Title == "Measured at the tap"
				if len(g.Run(t, b, p, q)) == 0 && !needsWholeTap {
					t.Errorf("%s: %q has no data for %q:\n%s", b.UID, p.Title, q.LegendFormat, q.Expr)
				}
			}
		}
	}
}

func throughput(truth sim.Truth) float64 {
	return float64(truth.OutputTokens) / end.Sub(start).Seconds()
}

func checkTruth(t *testing.T, g grafanatest.Grafana, boards []grafanatest.Board, truth sim.Truth) {
	t.Helper()
	hits, _ := truth.HitRatio()
	failed, _ := truth.ErrorRatio()
	for _, tc := range []struct {
		title           string
		want, tolerance float64
		verdict         string
	}{
		{"Throughput ≥ 20,000 tok/s", throughput(truth), 0.01, "missed"},
		{"Cache hit ratio ≥ 50%", hits, 0.01, "met"},
		{"Error ratio ≤ 0.1%", failed, 0.01, "missed"},
		{"GPU utilization ≥ 90%", truth.GPUBusy, 0.02, map[bool]string{true: "met", false: "missed"}[truth.GPUBusy >= 0.9]},
	} {
		g := g
		if strings.HasPrefix(tc.title, "Error") {
			g.To = g.To.Add(figure.EventsWindow) // It adds up rates, which lag.
		}
		r := g.Read(t, boards, "", tc.title)
		t.Logf("%s: %.5g, truth %.5g", tc.title, r.Values["worst value"], tc.want)
		r.Want(t, "worst value", tc.want, tc.tolerance)
		r.WantVerdict(t, tc.verdict)
	}
	for title, samples := range map[string]sim.Distribution{"TTFT p95 ≤ 200 ms": truth.TTFT, "ITL p95 ≤ 50 ms": truth.ITL} {
		want, _ := samples.Quantile(0.95)
		if r := g.Read(t, boards, "", title); !(r.Values["above"] < want.Seconds() && want.Seconds() <= r.Values["at most"]) {
			t.Errorf("%s shows %v, but it is %v", title, r.Values, want)
		}
	}
}
