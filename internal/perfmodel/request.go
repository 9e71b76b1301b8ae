// Package perfmodel is vLLM's scheduler with a model of what each step costs. It has no clock and does
// no I/O. The simulator drives an Engine step by step, and a forecast gives Run a whole load.
package perfmodel

import "time"

// A Request is one generation and its progress through an engine. Its length is
// settled in advance, since no model runs to decide it. Times count from the driver's origin.
type Request struct {
	// PromptTokens and OutputTokens are at least 1.
	PromptTokens, OutputTokens int
	// Spans are the part of the prompt that others may share.
	Spans []Span
	// ArrivedAt is the driver's to set.
	ArrivedAt time.Duration
	// SkipsTier keeps the prompt from being written to the second tier.
	SkipsTier bool
	// IsCutShort is the driver's note that the output ends at a limit, and not at a stop token.
	IsCutShort bool

	// With prefill and decode pools, AdmittedAt is QueuedAt plus the waits in both.
	QueuedAt, AdmittedAt, FirstTokenAt, LastTokenAt time.Duration
	Generated, Preemptions                          int
	// GPUHits and TierHits are the prompt tokens that each cache supplied at first admission.
	GPUHits, TierHits int

	computed  int // Tokens whose keys and values are on the GPU.
	scheduled int // Tokens in each step of the batch under way.
	accepted  int // Draft tokens that the batch under way will accept.
	lease     lease
	remains   remains // What its last preemption left in the prefix cache.

	stage      stage
	requeuedAt time.Duration // When it joined the queue of a decode engine.
}

// A stage is how far a request has come on its way through the engines.
type stage uint8

const (
	unstarted stage = iota
	started
	handedOver // A prefill engine has computed its prompt.
	received   // A decode engine has admitted it, with that KV cache.
)

// CachedTokens returns the prompt tokens that either cache supplied.
func (r *Request) CachedTokens() int { return r.GPUHits + r.TierHits }

// Accepted returns how many draft tokens the request kept in its last step.
func (r *Request) Accepted() int { return r.accepted }

// IsFinished reports whether the request has all of its tokens.
func (r *Request) IsFinished() bool { return r.Generated == r.OutputTokens }

// length is the number of tokens known so far. The next token appears once all
// of them are computed.
func (r *Request) length() int { return r.PromptTokens + r.Generated }

func (r *Request) isDecoding() bool {
	return (r.Generated > 0 || r.stage == received) && r.computed+1 >= r.length()
}

// meanContext is the request's length averaged over its decoding. Charging it
// at every step in place of the current length keeps the total, and makes
// successive decode steps take the same time, so that they can be run in bulk.
func (r *Request) meanContext() int { return r.PromptTokens + r.OutputTokens/2 }
