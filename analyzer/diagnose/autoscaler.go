package diagnose

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// autoscalerLags finds a queue that ended once further replicas had joined.
func autoscalerLags(s *scene) *lead {
	const soon = 5 * time.Minute
	if !s.queueDelays() || len(s.slow.spans) == 0 {
		return nil
	}
	trouble := timespan.Span{From: s.slow.spans[0].From, To: s.slow.spans[len(s.slow.spans)-1].To}
	servingAt := func(at model.Time) (count int) {
		for _, r := range s.Whole.Group.Replicas {
			if r.Scraped.Covers(at) {
				count++
			}
		}
		return count
	}
	// The count from before the queue leaves out a replica that crashed and came back.
	before, after := max(servingAt(trouble.From.Add(-soon)), servingAt(trouble.From)), servingAt(trouble.To)
	hasEnded := trouble.To.Add(soon) <= s.Whole.Span.To
	if before == 0 || after <= before || !hasEnded || trouble.Duration() > 2*s.slow.spans.Duration() {
		return nil
	}
	var loading time.Duration
	for _, r := range s.Whole.Group.Replicas {
		loading = max(loading, r.Starting.Inside(trouble).Duration())
	}
	evidence := fmt.Sprintf("Requests queued for %s, until %d replicas served in place of %d.", report.Duration(trouble.Duration()), after, before)
	if loading > 0 {
		evidence += " A new one took " + report.Duration(loading) + " to load."
	}
	l := s.blame(Finding{
		ID: "autoscaler_lags", Title: "Replicas were added only after the demand had come", Evidence: evidence,
		Advice: "Scale earlier: on running requests or KV cache use, which rise before a queue forms, or by the clock for a peak that recurs. " +
			"Keep the weights and the compile cache on the node, so that a replica starts sooner.",
		TradeOff: "Replicas run for longer than they are needed.",
		Confirm:  "At the next rise the new replicas serve before a queue forms.",
	}, s.slow, slowness)
	l.Replicas = []string{} // None is to blame.
	return l
}
