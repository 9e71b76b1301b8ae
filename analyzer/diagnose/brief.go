package diagnose

import (
	"slices"
	"time"

	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// BriefSlowness is the id of the one note that explains an incident.
const BriefSlowness = "brief_slowness"

// briefest is the longest trouble that can pass as a moment's, such as that of clients which connect together.
const briefest = 90 * time.Second

// briefSlowness finds an incident that lasted only moments, in a range that met its objectives. Tuning for it would be wrong.
func briefSlowness(s *scene) *lead {
	isMissedOverall := func(o slo.Objective) bool {
		bad, _ := badEvents(&s.Whole.Tally, o)
		return bad > 0
	}
	wasOut := s.Group.Unavailable(s.Span) > 0 || s.suffers(failures)
	lasted := s.slow.spans.Duration()
	if !s.IsIncident || wasOut || lasted == 0 || lasted > briefest || slices.ContainsFunc(s.missed, isMissedOverall) {
		return nil
	}
	return newLead(Finding{
		ID: BriefSlowness, Kind: Note, Title: "Requests were slow for a moment",
		Evidence: "It began at " + report.Time(s.slow.spans[0].From.Time()) + " UTC and lasted at most " + report.Duration(lasted) + ". " +
			s.describeMisses(s.slow, slowness) + " The range as a whole met the objective.",
		Advice: "Nothing needs doing unless it recurs. Clients that connect together, or a first request that compiles, do this.",
	}, s.slow)
}
