package sim

import "time"

// finishReason is why a reply ended, as vLLM spells it.
type finishReason string

const (
	finishStop   finishReason = "stop"
	finishLength finishReason = "length"
)

// A request is one generation and its progress through an engine. Its length is
// settled in advance, since no model runs to decide it. Times count from the
// driver's origin.
type request struct {
	promptTokens    int    // At least 1.
	outputTokens    int    // At least 1; with the prompt, at most the model's length.
	spans           []span // The part of the prompt that others may share.
	reason          finishReason
	digest          uint64 // Of the whole prompt.
	skipsOffloading bool   // The prompt is not to be written to the external tier.

	computed  int // Tokens whose keys and values are on the GPU.
	scheduled int // Tokens in the batch under way.
	accepted  int // Draft tokens that the batch under way will accept.
	generated int
	lease     lease

	gpuHitTokens, externalHitTokens int // At first admission.
	preemptions                     int

	arrivedAt, queuedAt, admittedAt, firstTokenAt, lastTokenAt time.Duration
}

// length is the number of tokens known so far. The next token appears once all
// of them are computed.
func (r *request) length() int { return r.promptTokens + r.generated }

// meanContext is the request's length averaged over its decoding. Charging it
// at every step in place of the current length keeps the total, and makes
// successive decode steps take the same time, so that they can be run in bulk.
func (r *request) meanContext() int { return r.promptTokens + r.outputTokens/2 }

func (r *request) cachedTokens() int { return r.gpuHitTokens + r.externalHitTokens }

func (r *request) finished() bool { return r.generated == r.outputTokens }
