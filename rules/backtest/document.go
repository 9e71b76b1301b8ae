package backtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/report"
)

const (
	severityLabel = "severity"
	// listedFirings is the most firings of one alert that a document lists.
	listedFirings = 50
)

// Document returns the result for people to read.
func (res *Result) Document() report.Document {
	d := report.Document{
		Title:    "Alert backtest",
		Subtitle: fmt.Sprintf("%s to %s UTC", report.Time(res.Range.Start), report.Time(res.Range.End)),
		Headline: res.headline(),
		Warnings: res.Warnings,
		Sections: []report.Section{{Title: "Alerts", Blocks: []report.Block{res.totalsTable()}}},
	}
	if res.Simulated {
		d.Title += " (simulated data)"
		d.Warnings = append([]string{"Simulated data: these firings describe no real server."}, d.Warnings...)
	}
	if len(res.Firings) > 0 {
		d.Sections = append(d.Sections, res.firingsSection())
	}
	var missing report.Notes
	for _, t := range res.Totals {
		if len(t.Missing) > 0 {
			missing = append(missing, t.Alert+" reads "+report.List(t.Missing, 5))
		}
	}
	if len(missing) > 0 {
		d.Sections = append(d.Sections, report.Section{Title: "Series that the server does not have", Blocks: []report.Block{missing}})
	}
	var leftOut report.Notes
	for _, l := range res.LeftOut {
		leftOut = append(leftOut, l.Alert+": "+l.Reason+".")
	}
	if len(leftOut) > 0 {
		d.Sections = append(d.Sections, report.Section{Title: "Left out, since they could never fire", Blocks: []report.Block{leftOut}})
	}
	return d
}

func (res *Result) headline() report.Text {
	fired, blind := 0, 0
	for _, t := range res.Totals {
		fired, blind = fired+min(t.Firings, 1), blind+min(len(t.Missing), 1)
	}
	alerts := report.Plural(len(res.Totals), "alert")
	switch {
	case fired > 0:
		return report.Text{Text: fmt.Sprintf("%s, from %d of %s", report.Plural(len(res.Firings), "firing"), fired, alerts), Tone: report.Bad}
	case blind > 0:
		return report.Text{Text: fmt.Sprintf("Nothing fired, but %d of %s read series that never appeared", blind, alerts), Tone: report.Unsure}
	case len(res.Warnings) > 0:
		return report.Text{Text: "Nothing fired, but see the warnings", Tone: report.Unsure}
	default:
		return report.Text{Text: "Nothing fired, of " + alerts, Tone: report.Good}
	}
}

func (res *Result) totalsTable() report.Table {
	table := report.Table{Columns: []report.Column{{Title: "Alert"}, {Title: "Firings", Numeric: true}, {Title: "Time firing", Numeric: true}}}
	for _, t := range res.Totals {
		row := report.Cells(t.Alert, fmt.Sprint(t.Firings), report.Duration(time.Duration(t.Seconds*float64(time.Second))))
		if t.Firings == 0 {
			row[0].Tone, row[1].Tone, row[2].Text = report.Muted, report.Muted, ""
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

func (res *Result) firingsSection() report.Section {
	table := report.Table{Columns: []report.Column{{Title: "Start"}, {Title: "For", Numeric: true}, {Title: "Alert"}, {Title: "Severity"}, {Title: "Labels"}}}
	listed := map[string]int{}
	for _, f := range res.Firings {
		if listed[f.Alert]++; listed[f.Alert] > listedFirings {
			continue
		}
		start, length := report.Time(f.Start), report.Duration(f.End.Sub(f.Start))
		if f.FiringAtStart {
			start = "before the range"
		}
		if f.FiringAtEnd {
			length += ", still firing"
		}
		table.Rows = append(table.Rows, report.Cells(start, length, f.Alert, string(f.Labels[severityLabel]), describe(f.Labels)))
	}
	section := report.Section{Title: "Firings", Blocks: []report.Block{table}}
	if len(table.Rows) < len(res.Firings) {
		section.Blocks = append(section.Blocks, report.Notes{fmt.Sprintf("Only the first %d firings of each alert are listed; --format json has all.", listedFirings)})
	}
	return section
}

func describe(set model.LabelSet) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if name != severityLabel {
			pairs = append(pairs, fmt.Sprintf("%s=%q", name, set[name]))
		}
	}
	return strings.Join(pairs, " ")
}
