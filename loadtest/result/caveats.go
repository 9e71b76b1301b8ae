package result

import (
	"fmt"
	"maps"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

// Caveats returns what qualifies the run's figures, as sentences.
func (r *Run) Caveats() (notes []string) {
	if r.ClientLimited != "" {
		notes = append(notes, "The load tester was the limit, not the server: "+r.ClientLimited+".")
	}
	if r.Interrupted {
		notes = append(notes, "Stopped before its end.")
	}
	if r.StalledSeconds > 0 {
		notes = append(notes, fmt.Sprintf("The server may have stalled: at the end it had sent nothing on an open request for %s.", report.Quantity(r.StalledSeconds, catalog.Seconds)))
	} else if r.Requests.OK == 0 && r.Requests.Cut > 0 && !r.Interrupted {
		notes = append(notes, "No reply was complete at the end. Lengthen --duration.")
	}
	if n := r.Requests.Unsent; n > 0 {
		notes = append(notes, fmt.Sprintf("At the end %s had fallen due and not been sent. The wait counts against the objectives.", report.Plural(n, "request")))
	}
	for _, cause := range slices.Sorted(maps.Keys(r.Failures)) {
		f := r.Failures[cause]
		notes = append(notes, fmt.Sprintf("%s failed (%s), such as: %s", report.Plural(f.Count, "request"), cause, f.Example))
	}
	notes = append(notes, r.doubtCaveats()...)
	if n := r.Requests.Short; n > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d replies were shorter than asked.", n, r.Requests.OK))
	}
	if n := r.Requests.Estimated; n > 0 {
		notes = append(notes, fmt.Sprintf("The tokens of %s are estimates: the server sent no count.", report.Plural(n, "request")))
	}
	if r.SendRate != nil && *r.SendRate < 0.9*r.Scenario.Rate && r.Shard == nil && *r.DispatchDelay.Mean > 1/r.Scenario.Rate {
		notes = append(notes, fmt.Sprintf("Only %s of %s requests a second could be sent. Latencies include the wait, %s on average.",
			report.Number(*r.SendRate), report.Number(r.Scenario.Rate), report.Quantity(*r.DispatchDelay.Mean, catalog.Seconds)))
	}
	return append(notes, r.Warnings...)
}
