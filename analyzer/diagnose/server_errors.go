package diagnose

import (
	"fmt"
	"slices"

	"gpubooster/internal/figure"
)

const idServerErrors = "server_errors"

// serverErrors finds failed requests. It ranks behind any cause that held meanwhile.
func serverErrors(s *scene) *lead {
	held := s.troubled(failures)
	if len(held.steps) == 0 || slices.ContainsFunc(s.leads, func(l *lead) bool { return l.ID == idLoadShedding }) {
		return nil
	}
	failed := figure.ErrorRatio.Events(&held.Tally, 0)
	l := newLead(Finding{
		ID: idServerErrors, Kind: Fault, Title: "Requests failed", Harm: s.harm(held, failures),
		Evidence: fmt.Sprintf("At least %s of %s requests failed. %s", whole(failed.Bad.Lower), whole(failed.All), s.describeMisses(held, failures)),
		Advice:   "The metrics do not say why; the engine's log of that time does. Start with any other finding that held then.",
		Confirm:  "The error ratio returns under its objective.",
	}, held)
	l.troubles = failures
	return l
}
