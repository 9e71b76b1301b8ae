package gate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// Headline gives the verdict and what it rests on, in one sentence.
func (r *Result) Headline() report.Text {
	checks, comparisons := map[Verdict]int{}, map[Verdict]int{}
	for _, s := range r.Scenarios {
		for _, c := range s.Checks {
			checks[c.verdict()]++
		}
		for _, c := range s.Comparisons {
			comparisons[c.verdict()]++
		}
	}
	var parts []string
	add := func(n int, noun, rest string) {
		if n > 0 {
			parts = append(parts, report.Plural(n, noun)+rest)
		}
	}
	add(checks[Failed], "objective", " missed")
	add(comparisons[Failed], "figure", " regressed")
	add(len(r.Refusals)+checks[NotJudged]+comparisons[NotJudged], "check", " could not be made")
	add(checks[Passed], "objective", " met")
	add(comparisons[Passed], "figure", " without a regression")
	if r.Verdict == Passed && len(comparisons) == 0 {
		parts = append(parts, "nothing compared with a baseline")
	}
	headline := r.Verdict.text()
	headline.Text = strings.ToUpper(headline.Text[:1]) + headline.Text[1:] + ": " + strings.Join(parts, ", ") + "."
	return headline
}

func (v Verdict) text() report.Text {
	return report.Text{Text: strings.ReplaceAll(string(v), "_", " "), Tone: map[Verdict]report.Tone{Passed: report.Good, Failed: report.Bad, NotJudged: report.Unsure}[v]}
}

// Document lays out what needs attention first. The table of every check is detail.
func (r *Result) Document() report.Document {
	d := report.Document{Title: "Performance gate", Headline: r.Headline(), Subtitle: report.Plural(len(r.Scenarios), "scenario"), Warnings: r.Warnings}
	if r.Commit != "" {
		d.Subtitle += " at commit " + r.Commit
	}
	if len(r.Refusals) > 0 {
		d.Sections = append(d.Sections, report.Section{Title: "Could not judge", Blocks: []report.Block{report.Notes(r.Refusals)}})
	}
	for _, verdict := range []Verdict{Failed, NotJudged, Passed} {
		for _, s := range r.Scenarios {
			if s.Verdict == verdict {
				d.Sections = append(d.Sections, s.section())
			}
		}
	}
	return d
}

func (s Scenario) section() report.Section {
	summary := fmt.Sprintf("%s (%s, %s)", s.Verdict.text().Text, report.Plural(len(s.Runs), "run"), report.Plural(len(s.Baselines), "baseline"))
	facts := report.Facts{{Label: "Verdict", Value: summary}}
	for _, c := range s.Checks {
		if c.Verdict != slo.Met {
			facts = append(facts, report.Fact{Label: c.Name + " " + report.Verdict(c.Verdict).Text,
				Value: strings.TrimSpace(fmt.Sprintf("%s against %s, in %s. %s", c.value(), report.Target(c.objective), c.Run, c.Reason))})
		}
	}
	var held []string
	for _, c := range s.Comparisons {
		if _, _, change, _ := c.words(); c.Finding == WithinLimit {
			held = append(held, c.Name+" "+change)
		} else {
			facts = append(facts, report.Fact{Label: c.Name + " " + c.finding().Text, Value: c.sentence()})
		}
	}
	if len(held) > 0 {
		facts = append(facts, report.Fact{Label: "Within their limits", Value: strings.Join(held, ", ")})
	}
	var detail report.Detail
	if len(s.Checks) > 0 {
		detail = append(detail, s.checkTable())
	}
	if len(s.Comparisons) > 0 {
		detail = append(detail, s.comparisonTable())
	}
	if len(s.Absent) > 0 {
		facts = append(facts, report.Fact{Label: "Absent on both sides", Value: strings.Join(s.Absent, ", ")})
	}
	if len(s.FewSamples) > 0 {
		facts = append(facts, report.Fact{Label: "Too few samples to compare", Value: strings.Join(s.FewSamples, ", ")})
	}
	for _, setting := range s.Settings {
		facts = append(facts, report.Fact{Label: "Engine's " + setting.Name, Value: cmp.Or(setting.A, "not given") + " to " + cmp.Or(setting.B, "not given")})
	}
	return report.Section{Title: s.Name, Blocks: []report.Block{facts, detail}}
}

func (c Check) value() string {
	if c.Figure == nil {
		return "unknown"
	}
	return report.Against(*c.Figure, c.Target, c.objective.Figure.Unit)
}

func (s Scenario) checkTable() report.Table {
	t := report.Table{Columns: []report.Column{{Title: "Run"}, {Title: "Objective"}, {Title: "Target", Numeric: true}, {Title: "Value", Numeric: true}, {Title: "Verdict"}}}
	for _, c := range s.Checks {
		t.Rows = append(t.Rows, append(report.Cells(c.Run, c.Name, report.Target(c.objective), c.value()), report.Verdict(c.Verdict)))
	}
	return t
}

func (c Comparison) finding() report.Text {
	return report.Text{Text: strings.ReplaceAll(string(c.Finding), "_", " "), Tone: c.verdict().text().Tone}
}

// words returns the baseline, value, change and limit, each "" if it is unknown.
func (c Comparison) words() (baseline, value, change, limit string) {
	limit = report.Quantity(c.Limit, catalog.Ratio)
	if c.Change == nil {
		return "", "", "", limit
	}
	size, sign := *c.Change, "+"
	if size < 0 {
		size, sign = -size, "-"
	}
	if change = strconv.FormatFloat(100*size, 'f', 1, 64) + "%"; c.Finding != WithinLimit {
		change = report.Against(figure.Exactly(size), c.Limit, catalog.Ratio)
	}
	return report.Quantity(*c.Baseline, c.figure.Unit), report.Quantity(*c.Value, c.figure.Unit), sign + change, limit
}

func (c Comparison) sentence() string {
	if c.Change == nil {
		return c.Reason
	}
	baseline, value, change, limit := c.words()
	return strings.TrimSpace(fmt.Sprintf("%s to %s, %s where the limit is %s. %s", baseline, value, change, limit, c.Reason))
}

func (s Scenario) comparisonTable() report.Table {
	t := report.Table{Columns: []report.Column{{Title: "Figure"}}}
	for _, title := range []string{"Baseline", "Now", "Change", "Limit", "p"} {
		t.Columns = append(t.Columns, report.Column{Title: title, Numeric: true})
	}
	t.Columns = append(t.Columns, report.Column{Title: "Finding"})
	for _, c := range s.Comparisons {
		var p string
		if c.P != nil {
			p = strconv.FormatFloat(*c.P, 'f', 3, 64)
		}
		baseline, value, change, limit := c.words()
		t.Rows = append(t.Rows, append(report.Cells(c.Name, baseline, value, change, limit, cmp.Or(p, "-")), c.finding()))
	}
	return t
}
