package view

import (
	"cmp"
	"fmt"
	"slices"

	"gpubooster/analyzer"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// headline says first what is broken now, and then how the worst deployment scored.
func (r Report) headline() report.Text {
	worst := r.total()
	if m := r.Model(r.Worst); m != nil {
		worst = scope{new(m.Scope)}
		worst.Coverage = r.Coverage
	}
	headline := worst.verdict()
	if r.Source.Log != "" {
		headline = r.logVerdict(worst)
	}
	if len(r.Incidents) > 0 {
		headline.Text += " " + report.Plural(len(r.Incidents), "incident") + "."
	}
	if len(r.Models) > 1 {
		headline.Text = fmt.Sprintf("Worst of %d deployments: %s. %s", len(r.Models), r.Worst, headline.Text)
	}
	if broken := r.brokenNow(); len(broken) > 0 {
		headline = report.Text{Text: r.now() + ": " + report.List(broken, 3) + ". " + headline.Text, Tone: report.Bad}
	}
	return headline
}

// now names the end of the range. A report on a past period must not call that now.
func (r Report) now() string {
	if !r.IsLive {
		return "At the end"
	}
	return "Now"
}

// brokenNow words the incidents that had not ended when the range did, outages first.
func (r Report) brokenNow() (phrases []string) {
	for _, m := range slices.SortedStableFunc(slices.Values(r.Models), analyzer.WorstFirst) {
		if trouble := r.troubleOf(m); trouble != "" {
			phrases = append(phrases, title(m)+" "+trouble)
		}
	}
	return phrases
}

// ongoing returns the incident that a deployment was in at the end of the range, or nil.
func (r Report) ongoing(m analyzer.Model) *analyzer.Incident {
	if i := slices.IndexFunc(r.Incidents, func(in analyzer.Incident) bool { return in.Ongoing && in.Is(m.ID()) }); i >= 0 {
		return &r.Incidents[i]
	}
	return nil
}

// troubleOf says what was wrong with a deployment at the end of the range, as in "is down (for 5m)".
func (r Report) troubleOf(m analyzer.Model) (trouble string) {
	in := r.ongoing(m)
	switch {
	case m.State == analyzer.Down:
		trouble = "is down"
	case m.State == analyzer.Stalled:
		trouble = "has a stalled engine"
	case in != nil:
		trouble = "is missing its " + cmp.Or(costliest(*in).Name, "latency") + " objective"
	}
	if in != nil {
		trouble += " (for " + report.Duration(r.Range.End.Sub(in.Start)) + ")"
	}
	return trouble
}

// verdict gives the score and what it is made of.
func (s scope) verdict() report.Text {
	coverage := "Coverage " + percent(s.Coverage) + "."
	scored := slices.DeleteFunc(slices.Clone(s.Objectives), func(o analyzer.Outcome) bool { return o.Unasked })
	if s.Score == nil {
		return report.Text{Text: "There is no objective to judge. " + coverage}
	}
	met, missed := analyzer.Count(scored, slo.Met), analyzer.Count(scored, slo.Missed)
	verdict := report.Text{Text: fmt.Sprintf("Score %.0f%%: %d of %s met", *s.Score, met, report.Plural(len(scored), "objective")), Tone: report.Good}
	if missed > 0 {
		verdict = report.Text{Text: verdict.Text + fmt.Sprintf(", %d missed", missed), Tone: report.Bad}
	}
	if open := len(scored) - met - missed; open > 0 {
		if verdict.Text += fmt.Sprintf(", %d not judged", open); missed == 0 {
			verdict.Tone = report.Unsure
		}
	}
	if len(scored) < len(s.Objectives) && missed == 0 {
		verdict = report.Text{Text: "Idle, so latency and errors are not judged. " + verdict.Text}
	}
	verdict.Text += ". " + coverage
	return verdict
}
