package diagnose

import "slices"

const idUnexplainedLatency = "unexplained_latency"

// unexplainedLatency says so when no rule found a fault behind a missed objective.
func unexplainedLatency(s *scene) *lead {
	if !s.suffers(slowness) || slices.ContainsFunc(s.leads, func(l *lead) bool {
		hasAllTheHarm := l.Kind == Fault && l.Harm >= s.harm(s.all, slowStart) && !s.suffers(slowTokens)
		return l.explains || hasAllTheHarm && l.ID != idLoadShedding
	}) {
		return nil
	}
	l := s.blame(Finding{
		ID: idUnexplainedLatency, Title: "Latency missed its objective, and the metrics show no known cause",
		Evidence: describeLoad(s.slow),
		Advice:   "Check whether this model on these GPUs can meet the objective for such prompts at all.",
		Confirm:  "Send one such request at a time. If it still misses, change the objective or the hardware.",
	}, s.slow, slowness)
	// It is no cause, so requests that failed meanwhile are not its doing.
	l.explains, l.Harm = false, min(l.Harm, s.harm(s.slow, slowness))
	return l
}
