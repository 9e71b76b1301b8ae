package analyzer_test

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/sim"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// figures holds true values under the names that a report gives them.
type figures map[string]float64

// A tolerance is how far a figure may be from the truth.
type tolerance struct {
	limit    float64
	relative bool
}

// tolerances are the accuracy that the analyzer promises.
var tolerances = map[string]tolerance{
	"output_tokens":            {0.001, true},
	"output_tokens_per_second": {0.001, true},
	"prompt_tokens":            {0.001, true},
	"requests":                 {0.001, true},
	"error_ratio":              {0.05, true},
	"preemptions":              {0.05, true},
	"cache_hit_ratio":          {0.002, false},
	"gpu_cache_hit_ratio":      {0.002, false},
	"external_cache_hit_ratio": {0.002, false},
	"gpu_utilization_ratio":    {0.002, false},
	"gpu_memory_ratio":         {0.002, false},
}

// quantiles have no tolerance: the truth must lie inside their bounds.
var quantiles = []string{
	"ttft_p50_seconds", "ttft_p95_seconds", "ttft_p99_seconds",
	"itl_p50_seconds", "itl_p95_seconds", "itl_p99_seconds",
	"e2e_p50_seconds", "e2e_p95_seconds", "e2e_p99_seconds",
}

// analyze reports on the time between from and to with the default objectives.
func analyze(t *testing.T, url string, from, to time.Time) *analyzer.Result {
	t.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL, cfg.Objectives = url, append(slo.Defaults(), slo.Saturated()...)
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	result, err := a.Analyze(t.Context(), timespan.Span{From: model.Time(from.UnixMilli()), To: model.Time(to.UnixMilli())})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// checkAccuracy compares a result with each true figure that has a tolerance or
// is a quantile, and returns the errors of the former.
func checkAccuracy(t *testing.T, r *analyzer.Result, truth figures) figures {
	t.Helper()
	errs := figures{}
	for _, name := range slices.Sorted(maps.Keys(truth)) {
		want := truth[name]
		got, measured := r.Figures[name]
		allowed, tolerated := tolerances[name]
		switch {
		case !tolerated && !slices.Contains(quantiles, name):
		case !measured:
			t.Errorf("%s is missing (%s), want %g", name, r.Missing[name], want)
		case tolerated:
			errs[name] = math.Abs(got.Value - want)
			if allowed.relative && errs[name] != 0 {
				errs[name] /= want
			}
			if !(errs[name] <= allowed.limit) {
				t.Errorf("%s = %g, want %g: off by %.3g, limit %g", name, got.Value, want, errs[name], allowed.limit)
			}
		case !(got.Lower <= want && want <= got.Upper):
			t.Errorf("%s is said to be in [%g, %g], but is %g", name, got.Lower, got.Upper, want)
		}
	}
	return errs
}

func verdictOf(t *testing.T, r *analyzer.Result, figure string) slo.Verdict {
	t.Helper()
	i := slices.IndexFunc(r.Objectives, func(o analyzer.Outcome) bool { return o.Figure.Name == figure })
	if i < 0 {
		t.Fatalf("no objective judges %s", figure)
	}
	return r.Objectives[i].Verdict
}

func checkRestarts(t *testing.T, r *analyzer.Result, replicas, restarts int) {
	t.Helper()
	if len(r.Models) != 1 || len(r.Models[0].Replicas) != replicas {
		t.Fatalf("want 1 model with %d replicas, got %d models", replicas, len(r.Models))
	}
	for _, replica := range r.Models[0].Replicas {
		restarts -= replica.Restarts
	}
	if restarts != 0 {
		t.Errorf("the count of restarts is off by %d: %+v", -restarts, r.Models[0].Replicas)
	}
}

// countedBetween returns the figures of what a scenario did between two of its truths.
func countedBetween(before, after sim.Truth) figures {
	prompt, requests := float64(after.PromptTokens-before.PromptTokens), float64(after.Requests-before.Requests)
	gpu, external := float64(after.GPUHitTokens-before.GPUHitTokens), float64(after.ExternalHitTokens-before.ExternalHitTokens)
	failed := float64(after.Errors - before.Errors)
	return figures{
		"output_tokens":            float64(after.OutputTokens - before.OutputTokens),
		"prompt_tokens":            prompt,
		"requests":                 requests,
		"preemptions":              float64(after.Preemptions - before.Preemptions),
		"error_ratio":              failed / (failed + requests),
		"cache_hit_ratio":          (gpu + external) / prompt,
		"gpu_cache_hit_ratio":      gpu / prompt,
		"external_cache_hit_ratio": external / prompt,
	}
}

// figuresOf returns the figures of a whole scenario that had traffic.
func figuresOf(truth sim.Truth) figures {
	f := countedBetween(sim.Truth{}, truth)
	f["gpu_utilization_ratio"] = truth.GPUBusy
	for signal, samples := range map[string]sim.Distribution{"ttft": truth.TTFT, "itl": truth.ITL, "e2e": truth.E2E} {
		for name, q := range map[string]float64{"p50": 0.5, "p95": 0.95, "p99": 0.99} {
			latency, _ := samples.Quantile(q)
			f[signal+"_"+name+"_seconds"] = latency.Seconds()
		}
	}
	return f
}

// simStart lies on no round time, and an hour from it crosses a midnight.
var simStart = time.Date(2026, 3, 9, 23, 17, 43, 371e6, time.UTC)

func steadyLoad(duration time.Duration) sim.Scenario {
	s := sim.HealthyDay(simStart)
	s.Duration, s.Load = duration, sim.ConstantLoad(6)
	return s
}

// crash kills an engine a second after a scrape, since no analysis can know what
// it did after its last one. It is back between two scrapes, so that its
// counters are above zero when they are next seen.
func crash(host string, at, lasts time.Duration) sim.Outage {
	return sim.Outage{Host: host, From: at + time.Second, For: lasts + 4*time.Second}
}

// longDocuments is the surge of the demo, which fills the KV cache.
func longDocuments(at time.Duration) []sim.Surge {
	surges := sim.DemoDay(simStart).Surges
	surges[0].From, surges[0].Rate = at, 1
	return surges
}

func serveScenario(t *testing.T, s sim.Scenario) (url string, truth sim.Truth) {
	t.Helper()
	url = embeddedtest.Serve(t, func(h *embedded.History) (err error) {
		truth, err = sim.Play(t.Context(), s, func(scrape sim.Scrape) error {
			if scrape.Job == sim.GPUJob && scrape.Time.Equal(s.Start) {
				return nil // This reading covers no time, so it has no part in the truth.
			}
			return h.Scrape(scrape.Time, scrape.Job, scrape.Instance, scrape.Up, scrape.Gatherer)
		})
		return err
	})
	return url, truth
}

func TestSimulatedFleetMatchesItsTruth(t *testing.T) {
	const m = time.Minute
	for name, tc := range map[string]struct {
		outages []sim.Outage
		bursts  []sim.ErrorBurst
		surges  []sim.Surge
		// down is the time in which no replica served.
		down     time.Duration
		verdicts map[string]slo.Verdict
	}{
		"healthy": {
			verdicts: map[string]slo.Verdict{"ttft_p95_seconds": slo.Met, "cache_hit_ratio": slo.Met, "error_ratio": slo.Met},
		},
		"replicas crash in turn": {
			outages: []sim.Outage{crash("sim-0", 10*m, 8*m), crash("sim-1", 40*m, 2*m), crash("sim-0", 70*m, 11*m)},
		},
		"restart between two scrapes": {
			outages: []sim.Outage{crash("sim-1", 30*m, 0)},
		},
		"crash loop": {
			outages: []sim.Outage{crash("sim-0", 20*m, m), crash("sim-0", 23*m, m), crash("sim-0", 26*m, m), crash("sim-0", 28*m, m)},
		},
		"whole fleet down": {
			outages: []sim.Outage{crash("sim-0", 30*m, 15*m), crash("sim-1", 30*m, 15*m)},
			down:    15 * m,
		},
		"error bursts": {
			bursts:   []sim.ErrorBurst{{From: 7 * m, For: 10 * time.Second, Share: 1}, {From: 50 * m, For: 10 * m, Share: 0.3}},
			verdicts: map[string]slo.Verdict{"error_ratio": slo.Missed},
		},
		"errors on both sides of a crash": {
			outages: []sim.Outage{crash("sim-1", 30*m, 2*m)},
			bursts:  []sim.ErrorBurst{{From: 29 * m, For: 4 * m, Share: 0.2}},
		},
		"surge": {
			surges:   longDocuments(30 * m),
			verdicts: map[string]slo.Verdict{"ttft_p95_seconds": slo.Missed},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := steadyLoad(90 * m)
			s.Outages, s.ErrorBursts, s.Surges = tc.outages, tc.bursts, tc.surges
			url, truth := serveScenario(t, s)
			if tc.surges != nil && truth.Preemptions == 0 {
				t.Fatal("the surge preempted nothing")
			}
			r := analyze(t, url, s.Start, s.Start.Add(s.Duration))

			want := figuresOf(truth)
			want["output_tokens_per_second"] = want["output_tokens"] / s.Duration.Seconds()
			checkAccuracy(t, r, want)
			checkRestarts(t, r, len(s.Replicas), len(s.Outages))
			if math.Abs(r.DownSeconds-tc.down.Seconds()) > s.ScrapeInterval.Seconds() || r.UnmeasuredSeconds > s.ScrapeInterval.Seconds() {
				t.Errorf("%g s down and %g s unmeasured, want %g and 0 within a scrape", r.DownSeconds, r.UnmeasuredSeconds, tc.down.Seconds())
			}
			if !r.Simulated || r.State != analyzer.Serving || len(r.GPUs) != 8 {
				t.Errorf("simulated %t, %s, %d GPUs; want true, serving, 8", r.Simulated, r.State, len(r.GPUs))
			}
			for figure, want := range tc.verdicts {
				if got := verdictOf(t, r, figure); got != want {
					t.Errorf("%s is %s, want %s", figure, got, want)
				}
			}
		})
	}
}

func TestSimulatedRateIgnoresTimeBeforeTheHistory(t *testing.T) {
	s := steadyLoad(time.Hour)
	url, truth := serveScenario(t, s)
	r := analyze(t, url, s.Start.Add(-s.Duration), s.Start.Add(s.Duration))

	want := figuresOf(truth)
	want["output_tokens_per_second"] = want["output_tokens"] / s.Duration.Seconds()
	checkAccuracy(t, r, want)
	if math.Abs(r.Coverage-0.5) > 0.005 {
		t.Errorf("coverage = %g, want 0.5", r.Coverage)
	}
}
