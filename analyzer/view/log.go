package view

import (
	"fmt"
	"slices"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// logVerdict stands in for the score in a report on a log. A log has no latencies, so
// its score would be the same for a fast server and for one with a standing queue.
func (r Report) logVerdict(worst scope) report.Text {
	met, missed := analyzer.Count(worst.Objectives, slo.Met), analyzer.Count(worst.Objectives, slo.Missed)
	faults := slices.DeleteFunc(slices.Clone(r.Findings), func(f diagnose.Finding) bool { return f.Kind != diagnose.Fault })
	verdict := report.Text{Tone: report.Bad}
	if len(faults) > 0 {
		verdict.Text = "The log shows " + report.Plural(len(faults), "fault") + ". "
	} else if missed == 0 {
		verdict = report.Text{Text: "The log shows no fault. ", Tone: report.Good}
	}
	verdict.Text += fmt.Sprintf("%d of %s met", met, report.Plural(len(worst.Objectives), "objective"))
	if missed > 0 {
		verdict.Text += fmt.Sprintf(", %d missed", missed)
	}
	if open := len(worst.Objectives) - met - missed; open > 0 {
		verdict.Text += fmt.Sprintf("; %d cannot be judged from it", open)
		if verdict.Tone == report.Good {
			verdict.Tone = report.Unsure
		}
	}
	verdict.Text += ". Coverage " + percent(worst.Coverage) + "."
	return verdict
}
