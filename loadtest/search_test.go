package loadtest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gpubooster/internal/perfmodel"
)

// A virtualTrial is what vLLM's scheduler, at the simulator's default costs, did with a load on a virtual clock.
type virtualTrial struct {
	meetsObjectives bool
	tokensPerSecond float64
	lastSend        time.Duration
}

func virtualRequests(count int) []perfmodel.Request {
	return slices.Repeat([]perfmodel.Request{{PromptTokens: 512, OutputTokens: 256}}, count)
}

func serveVirtually(load perfmodel.Load) perfmodel.Outcome {
	return perfmodel.Run(perfmodel.Fleet{
		MaxSequences: 256, MaxBatchedTokens: 8192, BlockSize: 16, KVBlocks: 8192,
		Costs: perfmodel.Costs{Step: 0.0168, Token: 9.14e-5, Context: 1.05e-7}, Engines: 1,
	}, load)
}

// judgeVirtually applies the default objectives from a time until the last send.
func judgeVirtually(load perfmodel.Load, from time.Duration) virtualTrial {
	outcome := serveVirtually(load)
	to := load.Requests[len(load.Requests)-1].ArrivedAt
	var requests, slowRequests, gaps, slowGaps float64
	for _, r := range load.Requests {
		if r.ArrivedAt < from {
			continue
		}
		if requests++; r.FirstTokenAt-r.ArrivedAt > 200*time.Millisecond {
			slowRequests++
		}
	}
	for _, gap := range outcome.Gaps {
		if gap.At < from || gap.At > to {
			continue
		}
		if gaps += float64(gap.Count); gap.Length > 50*time.Millisecond {
			slowGaps += float64(gap.Count)
		}
	}
	return virtualTrial{slowRequests <= 0.05*requests && slowGaps <= 0.05*gaps, gaps / (to - from).Seconds(), to}
}

// openLoopCapacity raises the rate of 2,000 random arrivals until they miss an objective.
func openLoopCapacity() (tokensPerSecond float64) {
	for rate := 1.0; ; rate += 0.05 {
		requests, rng := virtualRequests(2000), rand.New(rand.NewPCG(1, 1))
		for i := 1; i < len(requests); i++ {
			requests[i].ArrivedAt = requests[i-1].ArrivedAt + time.Duration(rng.ExpFloat64()/rate*float64(time.Second))
		}
		trial := judgeVirtually(perfmodel.Load{Requests: requests}, 0)
		if !trial.meetsObjectives {
			return tokensPerSecond
		}
		tokensPerSecond = trial.tokensPerSecond
	}
}

func TestTheDefaultSearchPlanNearsTheOpenLoopCapacityQuickly(t *testing.T) {
	alone := virtualRequests(1)
	serveVirtually(perfmodel.Load{Requests: alone})
	step := (alone[0].LastTokenAt - alone[0].FirstTokenAt) / 255
	first := pilot{whole: alone[0].LastTokenAt, prefill: alone[0].FirstTokenAt - step}

	took, found := first.whole, 0.0
	best, err := Search(Level{Concurrency: SearchStart, Spread: true}, func(l Level) (bool, error) {
		l = l.ForSearch()
		if !l.Spreads() {
			t.Errorf("%s starts in lockstep", l)
		}
		requests := virtualRequests(l.Requests)
		for i := range l.Concurrency {
			requests[i].ArrivedAt = first.timeAmong(l.Concurrency) * time.Duration(i) / time.Duration(l.Concurrency)
		}
		trial := judgeVirtually(perfmodel.Load{Requests: requests, Streams: l.Concurrency}, requests[l.Concurrency-1].ArrivedAt)
		if took += trial.lastSend + first.whole/time.Duration(l.Concurrency); trial.meetsObjectives {
			found = trial.tokensPerSecond
		}
		return trial.meetsObjectives, nil
	})
	capacity := openLoopCapacity()
	t.Logf("%s gave %.0f tokens a second after %s; an open loop holds %.0f", best, found, took.Round(time.Second), capacity)
	if err != nil || math.Abs(found/capacity-1) > 0.15 || took > 2*time.Minute {
		t.Fail()
	}
}
