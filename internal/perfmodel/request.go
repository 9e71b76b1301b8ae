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

	QueuedAt, AdmittedAt, FirstTokenAt, LastTokenAt time.Duration
	Generated, Preemptions                          int
	// GPUHits and TierHits are the prompt tokens that each cache supplied at first admission.
	GPUHits, TierHits int

	computed  int // Tokens whose keys and values are on the GPU.
	scheduled int // Tokens in the batch under way.
	accepted  int // Draft tokens that the batch under way will accept.
	lease     lease
}

// IsFinished reports whether the request has all of its tokens.
func (r *Request) IsFinished() bool { return r.Generated == r.OutputTokens }

// length is the number of tokens known so far. The next token appears once all
// of them are computed.
func (r *Request) length() int { return r.PromptTokens + r.Generated }

func (r *Request) isDecoding() bool { return r.Generated > 0 && r.computed+1 >= r.length() }

// meanContext is the request's length averaged over its decoding. Charging it
// at every step in place of the current length keeps the total, and makes
// successive decode steps take the same time, so that they can be run in bulk.
func (r *Request) meanContext() int { return r.PromptTokens + r.OutputTokens/2 }
