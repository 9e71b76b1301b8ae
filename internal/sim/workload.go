package sim

import (
	"fmt"
	"math"
	"math/rand/v2"

	"gpubooster/internal/perfmodel"
)

// Lengths is a log-normal distribution of token counts.
type Lengths struct {
	Median int
	// Spread is the standard deviation of the logarithm. At 0 every length is
	// the median; at 0.5, one in twenty is over 2.3 times as long.
	Spread float64
}

// draw returns a length from 1 to limit.
func (l Lengths) draw(rng *rand.Rand, limit int) int {
	v := float64(l.Median) * math.Exp(l.Spread*rng.NormFloat64())
	return max(1, int(math.Round(min(v, float64(limit)))))
}

// A Workload is the shape of requests. Those too long for a replica are cut to
// fit.
type Workload struct {
	// Prompt is the part of a prompt that no other request has.
	Prompt Lengths
	Output Lengths
	// SharedShare of the requests, from 0 to 1, put before that part one of
	// Prefixes shared prefixes, each PrefixTokens long. A few prefixes are far
	// more popular than the rest: the top sixteenth gets half of the use.
	SharedShare  float64
	Prefixes     int
	PrefixTokens int
}

func (w Workload) validate() error {
	for _, l := range []Lengths{w.Prompt, w.Output} {
		if l.Median < 1 || !(l.Spread >= 0) || math.IsInf(l.Spread, 1) {
			return fmt.Errorf("lengths %+v need a median of at least 1 and a finite spread that is not negative", l)
		}
	}
	if !(w.SharedShare >= 0 && w.SharedShare <= 1) {
		return fmt.Errorf("shared share %g must be from 0 to 1", w.SharedShare)
	}
	if w.SharedShare > 0 && (w.Prefixes < 1 || w.PrefixTokens < 1) {
		return fmt.Errorf("a shared share of %g needs at least one prefix of at least one token", w.SharedShare)
	}
	return nil
}

// draw returns a request that fits an engine with the given config. Requests
// share prefixes only within a namespace. It takes the same numbers from rng
// whatever the config, so that two settings can be compared on equal traffic.
func (w Workload) draw(rng *rand.Rand, namespace uint32, c Config) *perfmodel.Request {
	r := &perfmodel.Request{}
	if rng.Float64() < w.SharedShare {
		u := rng.Float64()
		prefix := uint64(u * u * u * u * float64(w.Prefixes))
		r.PromptTokens = min(w.PrefixTokens, c.MaxModelLen-2)
		if blocks := r.PromptTokens / c.BlockSize; blocks > 0 {
			r.Spans = []perfmodel.Span{{Key: uint64(namespace)<<32 | prefix, To: blocks}}
		}
	}
	r.PromptTokens += w.Prompt.draw(rng, c.MaxModelLen-1-r.PromptTokens)
	r.OutputTokens = w.Output.draw(rng, c.MaxModelLen-r.PromptTokens)
	r.IsCutShort = r.PromptTokens+r.OutputTokens == c.MaxModelLen
	return r
}
