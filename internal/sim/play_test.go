package sim

import (
	"context"
	"errors"
	"math"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var start = time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC)

func play(t testing.TB, s Scenario, see func(Scrape)) Truth {
	t.Helper()
	truth, err := Play(t.Context(), s, func(sc Scrape) error { see(sc); return nil })
	if err != nil {
		t.Fatal(err)
	}
	return truth
}

func healthyFor(d time.Duration) Scenario {
	s := HealthyDay(start)
	s.Duration = d
	return s
}

func arrivals(t Truth) int { return t.Requests + t.Errors + t.Dropped + t.Unfinished }

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %g, want %g within %g", what, got, want, tolerance)
	}
}

func TestLastScrapeAgreesWithTruth(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s := healthyFor(time.Minute)
		s.Seed = rapid.Uint64().Draw(rt, "seed")
		s.Load = ConstantLoad(rapid.Float64Range(0, 30).Draw(rt, "load"))
		s.ErrorBursts = []ErrorBurst{{Window{For: time.Minute}, rapid.Float64Range(0, 0.5).Draw(rt, "errors")}}
		s.Replicas = s.Replicas[:1]
		c := &s.Replicas[0].Config
		c.MaxModelLen, c.NumGPUBlocksOverride = 2048, rapid.IntRange(128, 2000).Draw(rt, "blocks")

		var p families
		truth := play(t, s, func(sc Scrape) {
			if sc.Job == EngineJob {
				p = gather(t, sc.Gatherer)
			}
		})
		for _, c := range []struct {
			name  string
			label string
			want  int
		}{
			{"vllm:request_success_total", "0", truth.Requests},
			{"http_requests_total", "2xx", truth.Requests},
			{"http_requests_total", "5xx", truth.Errors},
			{"vllm:prompt_tokens_total", "0", truth.PromptTokens},
			{"vllm:prompt_tokens_by_source_total", "local_cache_hit", truth.GPUHitTokens},
			{"vllm:prompt_tokens_by_source_total", "external_kv_transfer", truth.ExternalHitTokens},
			{"vllm:generation_tokens_total", "0", truth.OutputTokens},
			{"vllm:num_preemptions_total", "0", truth.Preemptions},
			{"vllm:time_to_first_token_seconds", "0", truth.TTFT.Count()},
			{"vllm:inter_token_latency_seconds", "0", truth.OutputTokens - truth.TTFT.Count()},
		} {
			if got := p.sum(c.name, c.label); got != float64(c.want) {
				rt.Errorf("%s{%s} = %g, want %d", c.name, c.label, got, c.want)
			}
		}
		for name, d := range map[string]Distribution{
			"vllm:time_to_first_token_seconds": truth.TTFT,
			"vllm:inter_token_latency_seconds": truth.ITL,
			"vllm:e2e_request_latency_seconds": truth.E2E,
		} {
			h := p[name].GetMetric()[0].GetHistogram()
			if mean, _ := d.Mean(); math.Abs(mean.Seconds()*float64(d.Count())-h.GetSampleSum()) > 1e-3 {
				rt.Errorf("%s has sum %g, but the truth is %d of mean %v", name, h.GetSampleSum(), d.Count(), mean)
			}
			p95, ok := d.Quantile(0.95)
			for _, b := range h.GetBucket() {
				if ok && (p95.Seconds() <= b.GetUpperBound()) != (float64(b.GetCumulativeCount()) >= 0.95*float64(h.GetSampleCount())) {
					rt.Errorf("%s: true p95 %v is on the wrong side of %v", name, p95, b)
				}
			}
		}
	})
}

func TestOnlyTheSeedChangesTheOutcome(t *testing.T) {
	s := healthyFor(5 * time.Minute)
	first := play(t, s, func(Scrape) {})
	s.Start, s.ScrapeInterval = start.Add(7*time.Hour), time.Second
	wantEqual(t, "same truth at another start and interval", reflect.DeepEqual(first, play(t, s, func(Scrape) {})), true)
	s.Seed++
	wantEqual(t, "same truth with another seed", reflect.DeepEqual(first, play(t, s, func(Scrape) {})), false)
}

func TestTrafficFollowsItsRates(t *testing.T) {
	s := healthyFor(10 * time.Minute)
	s.Load = func(elapsed time.Duration) float64 { return 4 * (elapsed.Minutes() - 5) } // None in the first half.
	s.Surges = []Surge{{Window{From: time.Minute, For: 100 * time.Second}, 10, s.Workload}}
	s.ErrorBursts = []ErrorBurst{{Window{For: 5 * time.Minute}, 0.25}}
	truth := play(t, s, func(Scrape) {})
	// Both are Poisson counts; allow four standard deviations.
	wantNear(t, "arrivals", float64(arrivals(truth)), 3000+1000, 4*math.Sqrt(4000))
	wantNear(t, "errors", float64(truth.Errors), 250, 4*math.Sqrt(250))
}

func TestOutage(t *testing.T) {
	s := healthyFor(5 * time.Minute)
	s.Load = ConstantLoad(10)
	unbroken := play(t, s, func(Scrape) {})
	s.Outages = []Outage{{Window{From: time.Minute, For: 2 * time.Minute}, "sim-1"}}

	truth := play(t, s, func(sc Scrape) {
		at, p := sc.Time.Sub(start), gather(t, sc.Gatherer)
		down := at >= time.Minute && at < 3*time.Minute
		switch sc.Instance {
		case "sim-1:8000":
			wantEqual(t, "up at "+at.String(), sc.Up, !down)
			wantEqual(t, "page is empty at "+at.String(), len(p) == 0, down)
			if at == 3*time.Minute {
				wantEqual(t, "tokens after the restart", p.sum("vllm:generation_tokens_total"), 0)
				wantEqual(t, "start time", p.sum("process_start_time_seconds"), float64(sc.Time.Unix()))
			}
		case "sim-1:9400":
			wantEqual(t, "memory is free at "+at.String(), p.sum("DCGM_FI_DEV_FB_USED") == 0, down)
			fallthrough
		default:
			wantEqual(t, sc.Instance+" up", sc.Up, true)
		}
	})
	wantEqual(t, "arrivals", arrivals(truth), arrivals(unbroken))
	if truth.Dropped < 1 || truth.Dropped > 50 {
		t.Errorf("%d requests dropped, want only those in flight", truth.Dropped)
	}
}

func TestGPUReadingsAgreeWithTruth(t *testing.T) {
	s := healthyFor(10 * time.Minute)
	s.Load = ConstantLoad(0.3)
	var busy, joules, lastJoules float64
	truth := play(t, s, func(sc Scrape) {
		if sc.Job != GPUJob || sc.Time.Equal(start) {
			return
		}
		p := gather(t, sc.Gatherer)
		busy += p.sum("DCGM_FI_DEV_GPU_UTIL") / 100 / (8 * 20)
		wantEqual(t, "MiB of 4 GPUs", p.sum("DCGM_FI_DEV_FB_USED")+p.sum("DCGM_FI_DEV_FB_FREE")+p.sum("DCGM_FI_DEV_FB_RESERVED"), 4*80*1024)
		if sc.Instance == "sim-0:9400" {
			joules, lastJoules = joules+30*p.sum("DCGM_FI_DEV_POWER_USAGE")/4, sc.GPUs[0].EnergyJoules
		}
	})
	wantNear(t, "busy share", busy, truth.GPUBusy, 0.005)
	wantNear(t, "energy", lastJoules, joules, 1)
}

func TestIdleDay(t *testing.T) {
	scrapes := 0
	truth := play(t, IdleDay(start), func(Scrape) { scrapes++ })
	_, hasRatio := truth.HitRatio()
	_, hasQuantile := truth.TTFT.Quantile(0.5)
	wantEqual(t, "scrapes", scrapes, 4*(2880+1))
	wantEqual(t, "anything happened", arrivals(truth) > 0 || truth.GPUBusy > 0 || hasRatio || hasQuantile, false)
}

// queueTimes plays s and returns when any replica had a queue.
func queueTimes(t *testing.T, s Scenario) (truth Truth, times []time.Duration) {
	truth = play(t, s, func(sc Scrape) {
		at := sc.Time.Sub(start)
		if sc.Job == EngineJob && at%time.Minute == 0 && gather(t, sc.Gatherer).sum("vllm:num_requests_waiting") > 0 {
			times = append(times, at)
		}
	})
	return truth, times
}

func TestHealthyDay(t *testing.T) {
	durations := []time.Duration{10 * time.Minute, 24 * time.Hour}
	if testing.Short() {
		durations = durations[:1]
	}
	for _, d := range durations {
		truth, queued := queueTimes(t, healthyFor(d))
		ttft, _ := truth.TTFT.Quantile(0.95)
		itl, _ := truth.ITL.Quantile(0.95)
		hits, _ := truth.HitRatio()
		failures, answered := truth.ErrorRatio()
		if ttft > 100*ms || itl > 50*ms || hits < 0.5 || !answered || failures > 0 || truth.Preemptions > 0 || len(queued) > 0 {
			t.Errorf("over %v: TTFT %v, ITL %v, hits %g, errors %g, %d preemptions, queues at %v", d, ttft, itl, hits, failures, truth.Preemptions, queued)
		}
	}
}

func TestDemoDayHasOneIncident(t *testing.T) {
	if testing.Short() {
		t.Skip("plays a whole day")
	}
	s := DemoDay(start)
	truth, queued := queueTimes(t, s)
	if len(queued) < 30 || truth.Preemptions < 100 || truth.ExternalHitTokens == 0 {
		t.Fatalf("%d preemptions, %d external hits, queues at %v", truth.Preemptions, truth.ExternalHitTokens, queued)
	}
	surge := s.Surges[0]
	wantNear(t, "minute of the first queue", queued[0].Minutes(), surge.From.Minutes(), 4)
	wantNear(t, "minute of the last queue", queued[len(queued)-1].Minutes(), surge.end().Minutes(), 4)
}

func TestPlayStops(t *testing.T) {
	full := errors.New("disk full")
	_, err := Play(t.Context(), IdleDay(start), func(Scrape) error { return full })
	wantEqual(t, "error", err, full)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = Play(ctx, IdleDay(start), func(Scrape) error { cancel(); return nil })
	wantEqual(t, "error", err, context.Canceled)
}

func TestInvalidScenarios(t *testing.T) {
	for name, spoil := range map[string]func(*Scenario){
		"no interval":     func(s *Scenario) { s.ScrapeInterval = 0 },
		"ragged duration": func(s *Scenario) { s.Duration += time.Second },
		"no replicas":     func(s *Scenario) { s.Replicas = nil },
		"same host":       func(s *Scenario) { s.Replicas[1].Host = "sim-0" },
		"zero config":     func(s *Scenario) { s.Replicas[0].Config = Config{} },
		"no workload":     func(s *Scenario) { s.Workload = Workload{} },
		"no prefixes":     func(s *Scenario) { s.Workload.Prefixes = 0 },
		"endless surge":   func(s *Scenario) { s.Surges[0].Rate = math.Inf(1) },
		"empty window":    func(s *Scenario) { s.Surges[0].For = 0 },
		"unknown host":    func(s *Scenario) { s.Outages = []Outage{{Window{For: ms}, "sim-9"}} },
		"percent":         func(s *Scenario) { s.ErrorBursts = []ErrorBurst{{Window{For: ms}, 5}} },
	} {
		s := DemoDay(start)
		spoil(&s)
		if _, err := Play(t.Context(), s, func(Scrape) error { return nil }); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func TestDistribution(t *testing.T) {
	d := tally{10 * ms: 2, 20 * ms: 1, 60 * ms: 1}.distribution()
	for q, want := range map[float64]time.Duration{0: 10 * ms, 0.5: 10 * ms, 0.51: 20 * ms, 0.75: 20 * ms, 1: 60 * ms} {
		got, _ := d.Quantile(q)
		wantEqual(t, "quantile", got, want)
	}
	mean, _ := d.Mean()
	wantEqual(t, "mean", mean, 25*ms)
}

func BenchmarkPlay(b *testing.B) {
	for _, c := range []struct {
		name     string
		scenario Scenario
	}{
		{"5m", healthyFor(5 * time.Minute)},
		{"1h", healthyFor(time.Hour)},
		{"idle-day", IdleDay(start)},
		{"demo-day", DemoDay(start)},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				play(b, c.scenario, func(sc Scrape) { gather(b, sc.Gatherer) })
			}
		})
	}
}
