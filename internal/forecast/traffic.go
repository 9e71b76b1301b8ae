package forecast

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"gpubooster/internal/perfmodel"
)

// Lengths is a distribution of token counts.
type Lengths struct {
	Mean float64
	// Spread is the standard deviation of the logarithm. If it is 0, the lengths are
	// uniform from Mean less Reach to Mean plus Reach.
	Spread, Reach float64
}

// Between returns lengths that are uniform over a range.
func Between(low, high int) Lengths {
	return Lengths{Mean: float64(low+high) / 2, Reach: float64(high-low) / 2}
}

func (l Lengths) quantile(p float64) float64 {
	if l.Spread == 0 {
		return l.Mean + l.Reach*(2*p-1)
	}
	return l.Mean * math.Exp(l.Spread*distuv.UnitNormal.Quantile(p)-l.Spread*l.Spread/2)
}

// Traffic is the requests that all replicas of a deployment get together.
type Traffic struct {
	// Streams, unless 0, is the clients of a closed loop. Their first requests are spread over RampUp.
	Streams int
	RampUp  time.Duration
	// Rate is the requests a second of an open loop, which arrive at random.
	Rate float64
	// Requests, unless 0, is the length of a run that is judged as a whole. Otherwise the steady state is.
	Requests int
	// Phases, unless nil, takes the place of Rate and Requests: a run whose rate changes.
	Phases []Phase
	// Replay, unless nil, is the requests themselves, and the other fields only describe them. See Replaying.
	Replay []perfmodel.Request

	Prompt, Output Lengths
	// Reuse is the share of prompt tokens that repeat an earlier prompt's beginning. WorkingSet is how many
	// different tokens those are, or 0 if they are few enough for any cache.
	Reuse, WorkingSet float64
	// Seed chooses the arrivals and the order of the lengths.
	Seed uint64
	// Others are the requests of another kind among these.
	Others Others
}

// Others are a share of the requests that have lengths of their own, and repeat no prompt.
type Others struct {
	Share          float64
	Prompt, Output Lengths
}

// Blended returns traffic of one kind with the same mean lengths.
func (t Traffic) Blended() Traffic {
	o := t.Others
	reused := (1 - o.Share) * t.Reuse * t.Prompt.Mean
	t.Prompt.Mean, t.Output.Mean = t.Prompt.Mean+o.Share*(o.Prompt.Mean-t.Prompt.Mean), t.Output.Mean+o.Share*(o.Output.Mean-t.Output.Mean)
	t.Reuse, t.Others = reused/t.Prompt.Mean, Others{}
	return t
}

// A Phase is a time with one rate of requests.
type Phase struct {
	Length time.Duration
	Rate   float64
}

// Times returns the traffic at a multiple of its load.
func (t Traffic) Times(factor float64) Traffic {
	t.Streams, t.Rate, t.Phases = int(math.Ceil(float64(t.Streams)*factor)), t.Rate*factor, slices.Clone(t.Phases)
	for i := range t.Phases {
		t.Phases[i].Rate *= factor
	}
	t.Replay = slices.Clone(t.Replay)
	for i := range t.Replay {
		t.Replay[i].ArrivedAt = time.Duration(float64(t.Replay[i].ArrivedAt) / factor)
	}
	return t
}

func (t Traffic) isSteady() bool { return t.Requests == 0 && t.Phases == nil }

// peakRate is the highest rate of an open loop.
func (t Traffic) peakRate() float64 {
	peak := t.Rate
	for _, p := range t.Phases {
		peak = max(peak, p.Rate)
	}
	return peak
}

// stratified returns n values that cover a distribution evenly, in random order. A sample of a few
// hundred then has the distribution's own mean, and the same one at every call.
func stratified(n int, rng *rand.Rand, quantile func(p float64) float64) []float64 {
	values := make([]float64, n)
	for i, rank := range rng.Perm(n) {
		values[i] = quantile((float64(rank) + 0.5) / float64(n))
	}
	return values
}

// load draws the requests. steadyCount is how many a steady state gets.
func (t Traffic) load(s perfmodel.Settings, steadyCount int) perfmodel.Load {
	if t.Replay != nil {
		return t.replayLoad(s)
	}
	rng := rand.New(rand.NewPCG(1+t.Seed, 2))
	arrivals := t.arrivals(rng, cmp.Or(t.Requests, steadyCount))
	prompts, outputs := stratified(len(arrivals), rng, t.Prompt.quantile), stratified(len(arrivals), rng, t.Output.quantile)
	prefixBlocks := int(t.Reuse * t.Prompt.Mean / float64(s.BlockSize))
	prefixTokens, room := prefixBlocks*s.BlockSize, s.KVBlocks*s.BlockSize
	prefixes := max(int(t.WorkingSet)/max(prefixTokens, 1), 1)

	requests, spans := make([]perfmodel.Request, len(arrivals)), make([]perfmodel.Span, len(arrivals))
	for i := range requests {
		own := prompts[i] * (1 - float64(prefixTokens)/t.Prompt.Mean)
		r := perfmodel.Request{ArrivedAt: arrivals[i], PromptTokens: min(prefixTokens+max(int(own+0.5), 1), room-1)}
		r.OutputTokens = min(max(int(outputs[i]+0.5), 1), room-r.PromptTokens)
		if prefixBlocks > 0 && prefixTokens < r.PromptTokens {
			spans[i] = perfmodel.Span{Key: uint64(rng.IntN(prefixes)), To: prefixBlocks}
			r.Spans = spans[i : i+1]
		}
		requests[i] = r
	}
	others := rng.Perm(len(requests))[:int(t.Others.Share*float64(len(requests)))]
	prompts, outputs = stratified(len(others), rng, t.Others.Prompt.quantile), stratified(len(others), rng, t.Others.Output.quantile)
	for i, at := range others {
		r := &requests[at]
		r.Spans, r.PromptTokens = nil, min(max(int(prompts[i]), 1), room-1)
		r.OutputTokens = min(max(int(outputs[i]), 1), room-r.PromptTokens)
	}
	load := perfmodel.Load{Requests: requests, Streams: t.Streams}
	// A steady state has warm caches. A single prefix is cached by the first request, which is not judged.
	if t.isSteady() && prefixBlocks > 0 && prefixes > 1 {
		const mostCached = 10_000
		for key := range uint64(min(prefixes, mostCached)) {
			load.Cached = append(load.Cached, perfmodel.Span{Key: key, To: prefixBlocks})
		}
	}
	return load
}

func (t Traffic) arrivals(rng *rand.Rand, count int) (times []time.Duration) {
	if t.Streams > 0 {
		times = make([]time.Duration, count)
		for i := range min(t.Streams, count) {
			times[i] = t.RampUp * time.Duration(i) / time.Duration(t.Streams)
		}
		return times
	}
	phases := t.Phases
	if phases == nil {
		// The judged part of a steady state gets exactly its share of the requests.
		for _, part := range []int{count / 4, count - count/4 - count/8, count / 8} {
			phases = append(phases, Phase{time.Duration(float64(part) / t.Rate * float64(time.Second)), t.Rate})
		}
	}
	var start time.Duration
	for _, p := range phases {
		// Given their number, the arrivals of a Poisson process are uniform.
		for range int(math.Round(p.Rate * p.Length.Seconds())) {
			times = append(times, start+time.Duration(rng.Float64()*float64(p.Length)))
		}
		start += p.Length
	}
	slices.Sort(times)
	return times
}
