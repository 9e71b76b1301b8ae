package serverlog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// notes says what qualifies the figures of the measured replicas in a span.
func (r *Reader) notes(measured []*replica, span timespan.Span) []string {
	notes := r.failureNotes(span)
	if note := promptNote(measured); note != "" {
		notes = append(notes, note)
	}
	for _, rep := range measured {
		if rep.endsHolding > 0 && rep.clock <= span.To {
			notes = append(notes, fmt.Sprintf("The last periodic line of %s has %s and no tokens. An engine that hangs writes no further line.",
				fitToShow(rep.name), report.Plural(rep.endsHolding, "request")))
		}
	}
	if r.lacksZone {
		notes = append(notes, "The log has no year and no zone: times are those of the server's clock, and the year is assumed.")
	}
	var unconfigured, unread []string
	repeated := 0
	for _, rep := range r.replicas {
		repeated += rep.repeated
		switch isMeasured := slices.Contains(measured, rep); {
		case isMeasured && len(rep.launches) == 0:
			unconfigured = append(unconfigured, fitToShow(rep.name))
		case !isMeasured && len(rep.streams) == 0 && len(rep.launches) > 0:
			unread = append(unread, fitToShow(rep.name))
		}
	}
	if len(unconfigured) > 0 {
		notes = append(notes, "The start-up lines of "+report.List(unconfigured, 3)+" are not in the log, so the model and its settings are not known.")
	}
	if len(unread) > 0 {
		notes = append(notes, "Left out for want of periodic lines: "+report.List(unread, 3)+".")
	}
	if repeated > 0 {
		notes = append(notes, fmt.Sprintf("The log goes back in time, so %s left out. Give its parts oldest first, and each server's log with a --log of its own.", linesWere(repeated)))
	}
	if r.unreadable > 0 {
		notes = append(notes, fmt.Sprintf("Of the periodic lines, %s incomplete and left out.", linesWere(r.unreadable)))
	}
	if len(r.cutShort) > 0 {
		notes = append(notes, "The compressed data of "+report.List(r.cutShort, 3)+" ends too early; what came before was read.")
	}
	return notes
}

func linesWere(n int) string {
	if n == 1 {
		return "1 line was"
	}
	return report.Plural(n, "line") + " were"
}

// promptNote says whether the prompt tokens include those from a cache, which depends on the release.
func promptNote(replicas []*replica) (note string) {
	for _, rep := range replicas {
		switch {
		case rep.release == nil:
			note = "The log names no release. From vLLM 0.16 on, its prompt tokens are only those that were computed, not those from a cache."
		case rep.release.GreaterThanOrEqual(computedPromptsOnly):
			return fmt.Sprintf("In the log of vLLM %s, prompt tokens are only those that were computed, not those from a cache.", rep.release)
		}
	}
	return note
}

// failureNotes words the latest crashes and failed starts up to the end of span, with their exceptions.
func (r *Reader) failureNotes(span timespan.Span) []string {
	const most = 3
	type note struct {
		at   instant
		text string
	}
	var all []note
	for _, rep := range r.replicas {
		for _, f := range rep.failures {
			if r.part == (Range{}) || f.at >= span.From && f.at <= span.To {
				all = append(all, note{f.at, f.describe(rep.name)})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b note) int { return cmp.Compare(a.at, b.at) })
	var notes []string
	if earlier := len(all) - most; earlier > 0 {
		notes, all = append(notes, fmt.Sprintf("The log has %d crashes or failed starts; these are the last %d.", len(all), most)), all[earlier:]
	}
	for _, n := range all {
		notes = append(notes, n.text)
	}
	return notes
}

func (f failure) describe(replica string) string {
	what := "failed to start"
	if f.wasServing {
		what = "crashed"
	}
	cause := strings.TrimSuffix(cmp.Or(f.exception, f.message), ".")
	return fmt.Sprintf("An engine of %s %s at %s: %s.", fitToShow(replica), what, report.Time(f.at.Time().UTC()), cause)
}

// explainNoLines says why logs may have no periodic line, and how to get them.
func (r *Reader) explainNoLines() error {
	const none = `the log has none of vLLM's periodic lines ("Avg prompt throughput: …"). `
	if slices.ContainsFunc(r.replicas, func(rep *replica) bool { return rep.hasSeveralAPIServers }) {
		return errors.New(none + "vLLM turns them off when it has several API servers, as it does by default with data parallelism; start it with --api-server-count 1")
	}
	const advice = "vLLM writes one every 10 s while it serves requests: start it without --disable-log-stats and with " +
		"VLLM_LOGGING_LEVEL at INFO, keep both its standard output and its standard error, and send it some requests"
	for _, rep := range r.replicas {
		if len(rep.failures) > 0 {
			return errors.New(none + rep.failures[len(rep.failures)-1].describe(rep.name) + " " + advice)
		}
	}
	return errors.New(none + advice)
}
