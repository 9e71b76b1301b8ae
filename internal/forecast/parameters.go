package forecast

import (
	"cmp"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
)

// parameters holds the logarithm of each cost.
type parameters [parameterCount]float64

const (
	step = iota
	prefillStep
	token
	attention
	batch
	batchPower
	context
	frontend
	tierLoad
	parameterCount
)

// A prior says what one cost usually is, as a multiple of another. It decides only what the data leaves open.
type prior struct {
	of, over int
	ratio    float64
	// spread is the standard deviation of the ratio's logarithm.
	spread float64
}

const nothing = -1

// priorsOf follows from the proportions of current transformers and GPUs, and holds no server's speed.
func priorsOf(h Hardware, gpus int) []prior {
	// Reading a token's KV cache takes from a ten-thousandth to a few thousandths of the arithmetic of a new token.
	contextPrior := prior{context, token, 5e-4, 0.7}
	if h.KVBytesPerToken > 0 && h.TokenFLOP > 0 && h.BytesPerSecond > 0 {
		const reachedBandwidth, reachedFLOPS = 0.7, 0.45
		contextPrior.ratio = h.KVBytesPerToken / (reachedBandwidth * h.BytesPerSecond) / (h.TokenFLOP / (reachedFLOPS * h.FLOPS))
		contextPrior.spread = 0.4
	}
	// Host memory is some sixty times slower to reach than a GPU's own.
	loadPrior := prior{tierLoad, context, 60, 0.7}
	if h.KVBytesPerToken > 0 {
		const linkBytesPerSecond = 35e9 // Each GPU's link carries 25 GB/s with PCIe 4, and twice that with PCIe 5.
		loadPrior = prior{tierLoad, nothing, h.KVBytesPerToken / linkBytesPerSecond / float64(max(gpus, 1)), 0.5}
	}
	return []prior{
		contextPrior,
		// Attention costs as much as all other arithmetic at a context of some tens of thousands of tokens.
		{attention, token, 3e-5, 0.5},
		// A step's arithmetic takes as long as reading the weights at a few hundred tokens.
		{token, step, 1.0 / 250, 1.5},
		{prefillStep, step, 0.5, 1},
		{batch, step, 0.05, 1.5},
		// The experts that a batch reads, and so this cost, level off as it grows.
		{batchPower, nothing, 1.0 / 3, 0.3},
		{frontend, step, 1, 1.5},
		loadPrior,
	}
}

func (m *Model) priors() []prior { return priorsOf(m.Hardware, m.fitted.TensorParallel) }

// missesOf returns by how many spreads the parameters miss each prior.
func (p parameters) missesOf(priors []prior) (misses []float64) {
	for _, prior := range priors {
		misses = append(misses, (p[prior.of]-p.usual(prior))/prior.spread)
	}
	return misses
}

func (p parameters) usual(prior prior) float64 {
	if prior.over == nothing {
		return math.Log(prior.ratio)
	}
	return math.Log(prior.ratio) + p[prior.over]
}

// firstGuess starts from the lightest load, whose token gap is nearly a bare step and whose first token nearly a prefill.
func firstGuess(points []point, priors []prior) (p parameters) {
	lightest := points[0]
	p[step] = math.Log(0.7 * lightest.gap)
	prefill := cmp.Or(lightest.Seen[figure.Mean(catalog.PrefillTime)], lightest.Seen[figure.Percentile(catalog.TTFT, 50)], lightest.Seen[figure.Mean(catalog.TTFT)])
	computed := max(lightest.Traffic.Prompt.Mean*(1-lightest.Traffic.Reuse), 1)
	p[token] = min(math.Log(cmp.Or(prefill/2/computed, lightest.gap/400)), p[step]-math.Log(100))
	for _, prior := range priors {
		if prior.of != token {
			p[prior.of] = p.usual(prior)
		}
	}
	return p
}

// costsOn returns the costs on a server that may differ from the fitted one.
func (m *Model) costsOn(s Server, p parameters) perfmodel.Costs {
	const draftOverStep = 0.1 // A draft model is far smaller than its target.
	c := perfmodel.Costs{
		Step: math.Exp(p[step]), PrefillStep: math.Exp(p[prefillStep]), Token: math.Exp(p[token]), Attention: math.Exp(p[attention]),
		Batch: math.Exp(p[batch]), BatchPower: min(math.Exp(p[batchPower]), 1), Context: math.Exp(p[context]), Frontend: math.Exp(p[frontend]),
		Load: math.Exp(p[tierLoad]), Drafting: draftOverStep * math.Exp(p[step]) * float64(s.DraftTokens),
	}
	switch {
	case s.HasByteKV == m.fitted.HasByteKV:
	case s.HasByteKV:
		c.Context, c.Load = c.Context/2, c.Load/2
	default:
		c.Context, c.Load = c.Context*2, c.Load*2
	}
	if s.TensorParallel > 0 && m.fitted.TensorParallel > 0 {
		return c.Resharded(m.fitted.TensorParallel, s.TensorParallel)
	}
	return c
}
