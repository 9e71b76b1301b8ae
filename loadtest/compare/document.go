package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/report"
)

var tones = map[Verdict]report.Tone{Better: report.Good, Worse: report.Bad, Undetermined: report.Unsure}

// Document lays out the result for people.
func (res *Result) Document() report.Document {
	d := report.Document{
		Title: "Comparison", Subtitle: fmt.Sprintf("A is %s; B is %s", report.List(res.A, 1), report.List(res.B, 1)),
		Headline: res.headline(), Warnings: res.Warnings,
		Sections: []report.Section{{Title: "Settings that differ", Blocks: []report.Block{res.settingsBlock()}}},
	}
	for rest := res.Differences; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(d Difference) bool { return d.Level != rest[0].Level })
		if end < 0 {
			end = len(rest)
		}
		d.Sections, rest = append(d.Sections, levelSection(rest[:end])), rest[end:]
	}
	return d
}

func (res *Result) headline() report.Text {
	counts := map[Verdict]int{}
	for _, d := range res.Differences {
		counts[d.Verdict]++
	}
	var parts []string
	var tone report.Tone
	for _, v := range []Verdict{Worse, Better, Same, Undetermined} {
		if counts[v] == 0 {
			continue
		}
		if len(parts) == 0 {
			tone = tones[v]
		}
		parts = append(parts, fmt.Sprintf("%d %s", counts[v], v))
	}
	return report.Text{Text: fmt.Sprintf("B against A, in %s: %s.", report.Plural(len(res.Differences), "figure"), strings.Join(parts, ", ")), Tone: tone}
}

func (res *Result) settingsBlock() report.Block {
	if len(res.Settings) == 0 {
		return report.Notes{"None that the runs record."}
	}
	t := report.Table{Columns: []report.Column{{Title: "Setting"}, {Title: "A"}, {Title: "B"}}}
	for _, s := range res.Settings {
		t.Rows = append(t.Rows, report.Cells(s.Name, cmp.Or(s.A, notGiven), cmp.Or(s.B, notGiven)))
	}
	return t
}

func levelSection(differences []Difference) report.Section {
	t := report.Table{Columns: []report.Column{{Title: "Figure"}}}
	for _, title := range []string{"A", "B", "Change", fmt.Sprintf("%.0f%% interval", 100*Confidence)} {
		t.Columns = append(t.Columns, report.Column{Title: title, Numeric: true})
	}
	t.Columns = append(t.Columns, report.Column{Title: "Verdict"})
	var reasons []string
	figuresOf := map[string][]string{}
	for _, d := range differences {
		t.Rows = append(t.Rows, d.row())
		if d.Reason != "" && figuresOf[d.Reason] == nil {
			reasons = append(reasons, d.Reason)
		}
		figuresOf[d.Reason] = append(figuresOf[d.Reason], d.figure.ShortName())
	}
	var notes report.Notes
	for _, reason := range reasons {
		notes = append(notes, report.List(figuresOf[reason], 3)+": "+reason+".")
	}
	if slices.ContainsFunc(differences, func(d Difference) bool { return d.Basis == Batches }) {
		notes = append(notes, "The intervals come from within one run a side. Repeats would also cover what changes from run to run.")
	}
	section := report.Section{Title: differences[0].Level, Blocks: []report.Block{t}}
	if len(notes) > 0 {
		section.Blocks = append(section.Blocks, notes)
	}
	return section
}

func (d Difference) row() []report.Text {
	var a, b, change, interval string
	percent := func(difference float64) string { return fmt.Sprintf("%+.1f%%", 100*difference / *d.A) }
	if d.A != nil {
		a, b = report.Quantity(*d.A, d.figure.Unit), report.Quantity(*d.B, d.figure.Unit)
	}
	if d.A != nil && *d.A > 0 {
		if change = percent(*d.B - *d.A); d.Low != nil {
			interval = percent(*d.Low) + " to " + percent(*d.High)
		}
	}
	return append(report.Cells(d.figure.ShortName(), a, b, change, interval), report.Text{Text: string(d.Verdict), Tone: tones[d.Verdict]})
}
