package view

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/analyzer/changes"
	"gpubooster/internal/report"
)

// How many of the latest changes are shown where space is short, and on a page.
const (
	briefChanges = 3
	pageChanges  = 30
)

func (r Report) changeBlocks() []report.Block {
	if len(r.Changes) == 0 {
		return nil
	}
	var brief report.Notes
	for _, c := range r.chiefChanges(briefChanges) {
		brief = append(brief, r.about(c.ID, fmt.Sprintf("%s: %s.%s", r.time(c.Time), whatChanged(c), briefEffects(c))))
	}
	if more := len(r.Changes) - len(brief); more > 0 {
		brief = append(brief, report.Plural(more, "more change")+" in the HTML, Markdown and JSON reports.")
	}
	shown := r.chiefChanges(pageChanges)
	var comparisons []report.Block
	for _, c := range shown {
		for _, comparison := range c.Comparisons {
			comparisons = append(comparisons, r.effectBlocks(c, comparison)...)
		}
	}
	page := report.Detail{r.changeTable(shown)}
	if len(shown) < len(r.Changes) {
		page = append(page, report.Notes{fmt.Sprintf("These are %d of %d changes. The JSON report has them all.", len(shown), len(r.Changes))})
	}
	return []report.Block{report.Brief{brief}, append(page, comparisons...)}
}

func (r Report) changeTable(shown []changes.Change) report.Table {
	table := report.Table{Columns: []report.Column{{Title: "Time (" + r.zoneName() + ")"}, {Title: "Change"}, {Title: "Replicas"}}}
	for _, c := range shown {
		table.Rows = append(table.Rows, report.Cells(r.time(c.Time), r.about(c.ID, whatChanged(c)), report.List(c.Replicas, 4)))
	}
	return table
}

// chiefChanges keeps the order of time. Rollouts matter most, then restarts, and of each the latest.
func (r Report) chiefChanges(n int) []changes.Change {
	kinds := []changes.Kind{changes.Scaling, changes.Restart, changes.Rollout}
	chief := slices.Clone(r.Changes)
	slices.SortStableFunc(chief, func(a, b changes.Change) int { return slices.Index(kinds, a.Kind) - slices.Index(kinds, b.Kind) })
	chief = chief[max(len(chief)-n, 0):]
	slices.SortStableFunc(chief, func(a, b changes.Change) int { return a.Time.Compare(b.Time) })
	return chief
}

func whatChanged(c changes.Change) string {
	text := string(c.Kind)
	if c.Restarts > 1 {
		text = report.Plural(c.Restarts, "restart")
	}
	if c.Role != "" {
		text += " of the " + string(c.Role) + " pool"
	}
	if len(c.Settings) > 0 {
		text += " (" + changes.Describe(c.Settings) + ")"
	}
	return text
}

// briefEffects has a sentence for each figure of a rollout's last comparison that is not the same.
func briefEffects(c changes.Change) string {
	if len(c.Comparisons) == 0 {
		return ""
	}
	comparison := c.Comparisons[len(c.Comparisons)-1]
	if comparison.Missing != "" {
		return " No comparison: " + comparison.Missing + "."
	}
	var text strings.Builder
	for _, e := range comparison.Effects {
		before, after := report.Quantity(e.Before, e.Figure.Unit), report.Quantity(e.After, e.Figure.Unit)
		if e.Cause != changes.Unchanged && before != after {
			fmt.Fprintf(&text, " %s %s → %s: %s.", e.Figure.Title, before, after, causeOf(e).Text)
		}
	}
	if text.Len() == 0 {
		return " No difference was found."
	}
	return text.String()
}

func (r Report) effectBlocks(c changes.Change, comparison changes.Comparison) []report.Block {
	heading := r.about(c.ID, "The rollout at "+r.time(c.Time))
	if comparison.Missing != "" {
		return []report.Block{report.Notes{heading + " has no comparison: " + comparison.Missing + "."}}
	}
	before, after := "Before", "After"
	if comparison.Design == changes.CanaryStable {
		before, after = "Stable", "Canary"
	}
	heading += fmt.Sprintf(", %s against %s. Each engine got %s requests a second against %s.",
		strings.ToLower(after), strings.ToLower(before), report.Number(comparison.LoadAfter.Requests), report.Number(comparison.LoadBefore.Requests))
	table := report.Table{Columns: []report.Column{
		{Title: "Figure"}, {Title: before, Numeric: true}, {Title: after, Numeric: true}, {Title: "Difference at equal load (95% interval)"}, {Title: "Cause"},
	}}
	for _, e := range comparison.Effects {
		unit, difference := e.Figure.Unit, ""
		if e.Matched != nil {
			difference = e.Matched.Difference(unit)
		}
		table.Rows = append(table.Rows, append(report.Cells(e.Figure.Title, report.Quantity(e.Before, unit), report.Quantity(e.After, unit), difference), causeOf(e)))
	}
	return []report.Block{report.Notes{heading}, table}
}

func causeOf(e changes.Effect) report.Text {
	switch {
	case e.IsWorse() && e.Matched.IsLighter:
		return report.Text{Text: "the change, as the load was even lighter", Tone: report.Bad}
	case e.IsWorse():
		return report.Text{Text: "the change", Tone: report.Bad}
	case e.Cause == changes.TheChange:
		return report.Text{Text: "the change", Tone: report.Good}
	case e.Cause == changes.TheTraffic:
		return report.Text{Text: "the traffic"}
	case e.Cause == changes.Unchanged:
		return report.Text{Text: "no difference", Tone: report.Muted}
	default:
		return report.Text{Text: "cause unknown, as " + e.Reason, Tone: report.Unsure}
	}
}
