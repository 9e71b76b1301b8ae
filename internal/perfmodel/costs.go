package perfmodel

import (
	"math"
	"time"
)

// Work is what one step has to do.
type Work struct {
	// Prefill counts prompt tokens, and Attended the pairs of one of them and a token before it.
	Prefill, Attended int
	// Decoding counts the requests that get their next token, and Drafted the guessed tokens that are checked.
	Decoding, Drafted int
	// Context counts the tokens that are read from the KV cache, and Loaded those copied from the second tier.
	Context, Loaded int
}

// computed returns the tokens that count against the step's budget.
func (w *Work) computed() int { return w.Prefill + w.Decoding }

// Costs give the time of a step from its work. They are in seconds.
type Costs struct {
	// Step is paid by every step, for reading the weights and launching kernels.
	Step float64
	// PrefillStep is paid too by one with any prompt tokens, which cannot replay a whole CUDA graph.
	PrefillStep float64
	// Token is the arithmetic of one token, and Attention that of one pair in a prefill.
	Token, Attention float64
	// Batch times the decoding requests to the power of BatchPower stands for what grows more slowly than
	// they do: the experts that are read, padding, and kernels that change with the batch.
	Batch, BatchPower float64
	// Context is for a token that is read from the KV cache, and Load for one from the second tier.
	Context, Load float64
	// Drafting is what a step with any drafts spends on making them.
	Drafting float64
	// Frontend is a request's time outside the engine. It holds up no other request.
	Frontend float64
	// Formula, unless nil, adds the seconds of a step that follows another law than these terms. No fit has one.
	Formula func(Work) float64
}

// StepTime rounds to the microsecond, and is at least that.
func (c *Costs) StepTime(w Work) time.Duration {
	seconds := c.Step + c.Token*float64(w.computed()+w.Drafted) + c.Context*float64(w.Context) + c.Load*float64(w.Loaded)
	if w.Prefill > 0 {
		seconds += c.PrefillStep + c.Attention*float64(w.Attended)
	}
	if w.Decoding > 0 && c.Batch > 0 {
		seconds += c.Batch * math.Pow(float64(w.Decoding+w.Drafted), c.BatchPower)
	}
	if w.Drafted > 0 {
		seconds += c.Drafting
	}
	if c.Formula != nil {
		seconds += c.Formula(w)
	}
	return time.Duration(max(int64(seconds*1e6+0.5), 1)) * time.Microsecond
}

// Scaled returns the costs of an engine that takes a multiple of the time for everything.
func (c Costs) Scaled(by float64) Costs {
	for _, cost := range []*float64{&c.Step, &c.PrefillStep, &c.Token, &c.Attention, &c.Batch, &c.Context, &c.Load, &c.Drafting, &c.Frontend} {
		*cost *= by
	}
	return c
}

// Resharded returns the costs at another tensor parallel size. Each GPU does its share of the work, and
// then they exchange results, at a cost that grows as a ring all-reduce's does. The exchanges are
// assumed to go over NVLink, and weigh most on a step with little work.
func (c Costs) Resharded(from, to int) Costs {
	const exchangeOfTokens, exchangeOfSteps = 0.12, 0.25 // As shares of the work on one GPU.
	ratio := func(exchange float64) float64 {
		on := func(gpus int) float64 { return (1 + exchange*float64(gpus-1)) / float64(gpus) }
		return on(to) / on(from)
	}
	c.Step, c.Batch, c.Token = c.Step*ratio(exchangeOfSteps), c.Batch*ratio(exchangeOfSteps), c.Token*ratio(exchangeOfTokens)
	c.Attention, c.Context, c.Load = c.Attention*ratio(0), c.Context*ratio(0), c.Load*ratio(0)
	return c
}
