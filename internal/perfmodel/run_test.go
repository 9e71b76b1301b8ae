package perfmodel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

// poisson returns requests of one shape that arrive at random.
func poisson(count int, rate float64, prompt, output int) []Request {
	rng, requests := rand.New(rand.NewPCG(1, 2)), make([]Request, count)
	var now time.Duration
	for i := range requests {
		now += time.Duration(rng.ExpFloat64() / rate * float64(time.Second))
		requests[i] = Request{ArrivedAt: now, PromptTokens: prompt, OutputTokens: output}
	}
	return requests
}

func meanSeconds(requests []Request, of func(*Request) time.Duration) float64 {
	var sum time.Duration
	for i := range requests {
		sum += of(&requests[i])
	}
	return sum.Seconds() / float64(len(requests))
}

func wantNear(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= share*want) {
		t.Errorf("%s = %g, want %g within %g%%", what, got, want, 100*share)
	}
}

func TestOneSlotWaitsAsAnMD1Queue(t *testing.T) {
	const load = 0.6
	for name, tc := range map[string]struct {
		prefillEngines, engines int
		service                 float64 // Seconds at the engine that has the queue.
	}{
		"one engine":     {0, 1, 0.020 + 4*0.011},
		"a prefill pool": {1, 3, 0.020},
	} {
		f := Fleet{Settings: tinySettings(), Costs: roundCosts, Engines: tc.engines, PrefillEngines: tc.prefillEngines}
		f.MaxSequences = 1
		requests := poisson(50_000, load/tc.service, 10, 5)
		Run(f, Load{Requests: requests})
		// A prefill ends every 20 ms at most and decoding takes 55 ms, so three decode engines never make one wait.
		wait := meanSeconds(requests, func(r *Request) time.Duration { return r.AdmittedAt - r.ArrivedAt })
		wantNear(t, "mean wait with "+name, wait, load*tc.service/(2*(1-load)), 0.04) // Pollaczek and Khinchine.
	}
}

func TestAClosedLoopObeysLittlesLaw(t *testing.T) {
	const streams = 12
	for _, routing := range []Routing{FewestHeld, InTurn} {
		for prefillEngines := range 3 {
			f := Fleet{Settings: tinySettings(), Costs: roundCosts, Engines: 2, PrefillEngines: prefillEngines, Transfer: 0.001, Routing: routing}
			f.Costs.Frontend = 0.003
			requests := slices.Repeat([]Request{{PromptTokens: 7, OutputTokens: 9}}, 3000)
			Run(f, Load{Requests: requests, Streams: streams})
			rate := float64(len(requests)) / requests[len(requests)-1].LastTokenAt.Seconds()
			latency := meanSeconds(requests, func(r *Request) time.Duration { return r.LastTokenAt - r.ArrivedAt })
			wantNear(t, "requests in flight", rate*latency, streams, 0.01)
		}
	}
}

func TestAPrefillPoolKeepsPromptsOutOfDecodeSteps(t *testing.T) {
	f := Fleet{Settings: tinySettings(), Costs: roundCosts, Engines: 1, PrefillEngines: 1, Transfer: 0.0005}
	requests := []Request{{PromptTokens: 4, OutputTokens: 6}, {PromptTokens: 16, OutputTokens: 2, ArrivedAt: 20 * ms}}
	outcome := Run(f, Load{Requests: requests})

	// The first is computed at 14 ms and transferred at 16, and has tokens at 27, 38, 49 and 60 ms.
	// The second is computed at 46 ms and transferred at 54. From 60 ms they share two steps of 12 ms.
	wantEqual(t, "first token of the first", requests[0].FirstTokenAt, 27*ms)
	wantEqual(t, "first token of the second", requests[1].FirstTokenAt, 72*ms)
	wantEqual(t, "end of the first", requests[0].LastTokenAt, 84*ms)
	wantEqual(t, "end of the second", requests[1].LastTokenAt, 84*ms)
	if diff := cmp.Diff(map[time.Duration]int{11 * ms: 3, 12 * ms: 3}, tallyGaps(outcome)); diff != "" {
		t.Errorf("gaps:\n%s", diff)
	}
}

func TestQueueTimeIncludesTheWaitForADecodeEngine(t *testing.T) {
	f := Fleet{Settings: tinySettings(), Costs: roundCosts, Engines: 1, PrefillEngines: 2}
	f.MaxSequences = 1
	requests := []Request{{PromptTokens: 4, OutputTokens: 3}, {PromptTokens: 5, OutputTokens: 1}}
	Run(f, Load{Requests: requests})
	// The first decodes from 14 to 47 ms. The second joins the queue after the first of those steps.
	wantEqual(t, "queue time", requests[1].AdmittedAt-requests[1].QueuedAt, 22*ms)
	wantEqual(t, "first token", requests[1].FirstTokenAt, 58*ms)
}

func TestRouting(t *testing.T) {
	// A long request leaves two blocks on the first engine. The others come one at a time while it runs.
	for routing, want := range map[Routing][3]int{FewestHeld: {0, 4, 8}, InTurn: {0, 8, 4}, ByPrefix: {4, 8, 8}} {
		requests := []Request{*ask("aaaabbbbx", 15), *ask("aaaay", 1), *ask("aaaabbbby", 1), *ask("aaaabbbby", 1)}
		for i := range requests {
			requests[i].ArrivedAt = time.Duration(i) * 40 * ms
		}
		Run(Fleet{Settings: tinySettings(), Costs: roundCosts, Engines: 2, Routing: routing}, Load{Requests: requests})
		wantEqual(t, "hits", [3]int{requests[1].GPUHits, requests[2].GPUHits, requests[3].GPUHits}, want)
	}
}

func tallyGaps(o Outcome) map[time.Duration]int {
	counts := map[time.Duration]int{}
	for _, gap := range o.Gaps {
		counts[gap.Length] += gap.Count
	}
	return counts
}

func TestBulkStepsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		settings, arrivals := drawTraffic(t)
		f := Fleet{
			Settings: settings, Costs: roundCosts, Transfer: 0.001,
			Engines:        rapid.IntRange(1, 3).Draw(t, "engines"),
			PrefillEngines: rapid.IntRange(0, 2).Draw(t, "prefill engines"),
			Routing:        rapid.SampledFrom([]Routing{FewestHeld, InTurn, ByPrefix}).Draw(t, "routing"),
		}
		f.Costs.Frontend = 0.001
		streams := rapid.IntRange(0, 6).Draw(t, "streams")
		type result struct {
			Requests    []Request
			Gaps        map[time.Duration]int
			Preemptions int
			Fullest     float64
		}
		serve := func(horizon time.Duration) result {
			var requests []Request
			var now time.Duration
			for i, a := range arrivals {
				now += a.After
				requests = append(requests, *ask(a.Letters, a.Output))
				requests[i].ArrivedAt = now
			}
			r := newRun(f, Load{Requests: requests, Streams: streams})
			r.horizon = horizon
			outcome := r.finish()
			if slices.ContainsFunc(requests, func(r Request) bool { return !r.IsFinished() }) {
				t.Fatal("a request never finished")
			}
			return result{requests, tallyGaps(outcome), outcome.Preemptions, outcome.Fullest}
		}
		if diff := cmp.Diff(serve(0), serve(never), cmpopts.IgnoreUnexported(Request{})); diff != "" {
			t.Fatalf("-single +bulk:\n%s", diff)
		}
	})
}

func TestCachedPrefixesAreFoundInEitherTier(t *testing.T) {
	prefixes := []Span{{Key: 1, To: 4}, {Key: 2, To: 4}, {Key: 3, To: 4}}
	settings := Settings{MaxSequences: 1, MaxBatchedTokens: 100, BlockSize: 16, KVBlocks: 9, TierBlocks: 12, PrefixCaching: true}
	// The GPU has room for two prefixes, so the oldest is only in the second tier.
	requests := []Request{{PromptTokens: 65, OutputTokens: 1, Spans: prefixes[2:]}, {PromptTokens: 65, OutputTokens: 1, Spans: prefixes[:1]}}
	Run(Fleet{Settings: settings, Engines: 1}, Load{Requests: requests, Cached: prefixes})
	if newest, oldest := requests[0], requests[1]; newest.GPUHits != 64 || oldest.GPUHits != 0 || oldest.TierHits != 64 {
		t.Errorf("the newest prefix had %d hits on the GPU; the oldest had %d, and %d in the tier", newest.GPUHits, oldest.GPUHits, oldest.TierHits)
	}
}
