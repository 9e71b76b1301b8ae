package view

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

func (s scope) objectiveBlocks() []report.Block {
	table := report.Table{Columns: []report.Column{
		{Title: "Objective"}, {Title: "Target", Numeric: true}, {Title: "Measured", Numeric: true},
		{Title: "Achieved", Numeric: true}, {Title: "Budget used", Numeric: true}, {Title: "Verdict"},
	}}
	var reasons []string
	names := map[string][]string{}
	for _, o := range s.Objectives {
		row := report.Cells(o.Name(), report.Target(o.Objective), "", "", "")
		if o.Value != nil {
			row[2].Text = report.Against(*o.Value, o.Target, o.Figure.Unit)
		}
		// Availability is always within a hair of its target, so only its budget tells anything.
		if o.Achievement != nil && o.Figure != figure.Availability {
			row[3].Text = report.Against(o.Achievement.Scaled(0.01), 1, catalog.Ratio)
		}
		if o.BudgetUsed != nil {
			row[4].Text = report.Bounded(*o.BudgetUsed, catalog.Ratio)
		}
		verdict := report.Verdict(o.Verdict)
		if o.Narrow && o.Value.IsExact() {
			verdict.Text += ", by under 10%"
		} else if o.Narrow {
			verdict.Text += ", maybe by under 10%"
		}
		table.Rows = append(table.Rows, append(row, verdict))
		if o.Reason != "" {
			if names[o.Reason] == nil {
				reasons = append(reasons, o.Reason)
			}
			names[o.Reason] = append(names[o.Reason], o.Name())
		}
	}
	var blocks []report.Block
	if len(table.Rows) > 0 {
		blocks = append(blocks, table)
	}
	var notes report.Notes
	for _, reason := range reasons {
		notes = append(notes, strings.Join(names[reason], ", ")+": "+reason+".")
	}
	if len(notes) > 0 {
		blocks = append(blocks, notes)
	}
	return blocks
}

func (r Report) modelBlocks() []report.Block {
	if len(r.Models) < 2 {
		return nil
	}
	table := report.Table{Sortable: true, Columns: []report.Column{
		{Title: "Deployment"}, {Title: "Score", Numeric: true}, {Title: "Coverage", Numeric: true}, {Title: "State"}, {Title: "Missed"}, {Title: "Not judged"},
	}}
	for _, m := range slices.SortedStableFunc(slices.Values(r.Models), analyzer.WorstFirst) {
		s := scope{&m.Scope}
		table.Rows = append(table.Rows, append(report.Cells(title(m), s.score(), percent(m.Coverage), string(m.State)), s.unmetCells()...))
	}
	return []report.Block{table}
}

func (s scope) score() string {
	if s.Score == nil {
		return ""
	}
	return fmt.Sprintf("%.0f%%", *s.Score)
}

// unmetCells names the objectives that were missed, and then those that were not judged.
func (s scope) unmetCells() []report.Text {
	var missed, open []string
	for _, o := range s.Objectives {
		if o.Verdict == slo.Missed {
			missed = append(missed, o.Name())
		} else if o.Verdict != slo.Met && !o.Unasked {
			open = append(open, o.Name())
		}
	}
	return []report.Text{{Text: strings.Join(missed, ", "), Tone: report.Bad}, {Text: strings.Join(open, ", "), Tone: report.Unsure}}
}
