package diagnose

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

const idPoorSpeculation = "poor_speculation"

// poorSpeculation finds drafts that are mostly thrown away.
func poorSpeculation(s *scene) *lead {
	const poor, enoughDrafts = 0.25, 10_000
	held := s.where(func(t *tally.Tally) bool {
		accepted, ok := t.Ratio(catalog.AcceptedTokens, catalog.DraftTokens)
		return ok && accepted < poor
	})
	drafted := held.Counters[catalog.DraftTokens]
	if drafted < max(enoughDrafts, blameShare*s.Counters[catalog.DraftTokens]) {
		return nil
	}
	return s.blame(Finding{
		ID: idPoorSpeculation, Title: "Speculative drafts are mostly rejected",
		Evidence: fmt.Sprintf("Of %s draft tokens, %s were accepted.", whole(drafted), percent(held.Counters[catalog.AcceptedTokens]/drafted)),
		Change:   &Change{Setting: flagSpeculation, Current: "on", Proposed: "off"},
		Advice:   "Turn speculative decoding off, shorten the drafts, or use a draft model that fits this traffic.",
		TradeOff: "Requests whose drafts were accepted lose their gain.",
		Confirm:  "Token gaps shorten, and the time per output token does not rise.",
	}, held, slowTokens)
}
