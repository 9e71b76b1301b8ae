package sim

import "fmt"

// Speculation holds the settings of speculative decoding. The zero value is none.
type Speculation struct {
	// Tokens is the length of a draft: num_speculative_tokens.
	Tokens int
	// Acceptance is the chance that a draft token is right, if those before it were.
	Acceptance float64
}

const maxDraftTokens = 64

func (s Speculation) validate() error {
	switch {
	case s.Tokens < 0 || s.Tokens > maxDraftTokens:
		return fmt.Errorf("--num-speculative-tokens is %d; it must be from 0 to %d", s.Tokens, maxDraftTokens)
	case !(s.Acceptance >= 0 && s.Acceptance <= 1):
		return fmt.Errorf("--draft-acceptance is %g; it must be from 0 to 1", s.Acceptance)
	}
	return nil
}

// speculate adds a draft to the step if r is decoding, and returns how many of
// its tokens r will keep. Drafts take time, but nothing of the token budget.
func (e *engine) speculate(r *request, w *work) (accepted int) {
	s := e.config.Speculation
	if s.Tokens == 0 || r.generated == 0 || r.computed+1 < r.length() {
		return 0
	}
	for accepted < min(s.Tokens, r.outputTokens-r.generated-1) && e.drafts.Float64() < s.Acceptance && e.reserve(r, r.length()+accepted+1) {
		accepted++
	}
	w.drafted += s.Tokens
	e.metrics.drafts++
	e.metrics.acceptedTokens += accepted
	return accepted
}
