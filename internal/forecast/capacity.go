package forecast

import (
	"cmp"
	"math"
	"sync"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
	"gpubooster/internal/slo"
)

// A Capacity is the highest steady rate of requests that a server takes within its latency objectives.
type Capacity struct {
	// Rate is in requests a second. It is 0 if even a lone request misses an objective.
	Rate Range `json:"requests_per_second"`
	// Objective is the one that is missed first, or empty if the queue grows without end before any is.
	Objective string `json:"objective,omitempty"`
	// Limit is the resource that runs out.
	Limit Limit `json:"limit"`
}

// A Limit is what keeps a server from taking more.
type Limit string

// The limits.
const (
	SequenceSlots Limit = "--max-num-seqs"
	KVCache       Limit = "the KV cache"
	GPUTime       Limit = "the GPUs' speed"
)

// Capacity searches the rates of some traffic, whose own load is only where it starts. The error is a *RefusalError.
func (m *Model) Capacity(s Server, t Traffic, objectives []slo.Objective) (Capacity, error) {
	t = m.firstRate(s, t)
	costs := m.costsOn(s, m.parameters)
	rate, over := m.highestRate(s, t, costs, objectives, fromAfar)

	c := Capacity{Limit: GPUTime}
	if missed := over.missed(objectives); missed != nil {
		c.Objective = missed.Name()
	}
	switch {
	case over.Fullest > 0.95:
		c.Limit = KVCache
	case over.Heaviest.Decoding >= s.MaxSequences-s.MaxSequences/20:
		c.Limit = SequenceSlots
	}
	if rate == 0 {
		return c, nil
	}
	t.Rate = rate
	slack, err := m.slack(s, t, over)
	if err != nil {
		return c, err
	}
	// An engine that is slower by some factor takes about that factor fewer requests.
	end := func(factor float64) float64 {
		rate, _ := m.highestRate(s, t.Times(1/factor), costs.Scaled(factor), objectives, fromNearby)
		return rate
	}
	var (
		low  float64
		both sync.WaitGroup
	)
	both.Go(func() { low = end(math.Exp(slack)) })
	high := end(math.Exp(-slack))
	both.Wait()
	c.Rate = rangeOf(rate, low, high)
	return c, nil
}

// LikelyCapacity is the value of Capacity without its range, for a search whose results are then measured.
func (m *Model) LikelyCapacity(s Server, t Traffic, objectives []slo.Objective) float64 {
	rate, _ := m.highestRate(s, m.firstRate(s, t), m.costsOn(s, m.parameters), objectives, fromAfar)
	return rate
}

// firstRate returns steady traffic that keeps an engine as busy as it was ever seen.
func (m *Model) firstRate(s Server, t Traffic) Traffic {
	heaviest := m.seen[len(m.seen)-1]
	t.Streams, t.Requests, t.Phases = 0, 0, nil
	t.Rate = float64(s.Engines) * heaviest.inFlight / (heaviest.gap * t.Output.Mean)
	return t
}

// A search has the factor between its first two rates, and that within which it ends.
type search struct{ stride, precision float64 }

var (
	fromAfar = search{stride: 2, precision: 1.025}
	// fromNearby is for the ends of a range, which are far less exact than its middle.
	fromNearby = search{stride: 1.1, precision: 1.05}
)

// highestRate returns it with a trial just above it.
func (m *Model) highestRate(s Server, t Traffic, costs perfmodel.Costs, objectives []slo.Objective, by search) (held float64, over *trial) {
	const mostTrials = 20
	lowest, missedAt := t.Rate/512, math.Inf(1)
	for range mostTrials {
		load, err := m.draw(s, t)
		if err != nil {
			break
		}
		at := try(s, costs, load, true)
		if over == nil {
			over = at
		}
		if at.missed(objectives) == nil && at.keepsUp() {
			held = t.Rate
		} else {
			missedAt, over = t.Rate, at
		}
		switch {
		case missedAt <= by.precision*held || held == 0 && t.Rate < lowest:
			return held, over
		case held == 0:
			t.Rate /= by.stride
		case math.IsInf(missedAt, 1):
			t.Rate *= by.stride
		default:
			t.Rate = math.Sqrt(held * missedAt)
		}
		by.stride = min(by.stride*by.stride, fromAfar.stride)
	}
	return held, cmp.Or(over, &trial{samples: map[*catalog.Signal][]sample{}})
}

// keepsUp reports whether requests were let in as fast as they came.
func (t *trial) keepsUp() bool {
	first, last := t.judged[0], t.judged[len(t.judged)-1]
	offered := float64(len(t.judged)) / (last.ArrivedAt - first.ArrivedAt).Seconds()
	return t.value(figure.Rate(catalog.Requests)) >= 0.98*offered
}
