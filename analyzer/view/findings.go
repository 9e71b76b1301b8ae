package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/report"
)

// How many of the worst are shown where space is short, and on a page.
const (
	briefFindings  = 3
	briefIncidents = 2
	pageIncidents  = 12
)

// about names the deployment before text, if there are several.
func (r Report) about(id deployment.ID, text string) string {
	if m := r.Model(id); m != nil && len(r.Models) > 1 {
		return title(*m) + ": " + text
	}
	return text
}

func (r Report) findingBlocks() []report.Block {
	var blocks []report.Block
	for _, f := range r.Findings {
		if f.Kind != diagnose.Good {
			blocks = append(blocks, r.finding(f))
		}
	}
	if len(blocks) <= briefFindings {
		return blocks
	}
	rest := slices.Clone(blocks[briefFindings:])
	more := report.Notes{report.Plural(len(rest), "more finding") + " in the HTML, Markdown and JSON reports."}
	return append(blocks[:briefFindings], report.Detail(rest), report.Brief{more})
}

func (r Report) finding(f diagnose.Finding) report.Finding {
	shown := report.Finding{Title: report.Text{Text: r.about(f.Deployment, f.Title), Tone: report.Bad}, Evidence: f.Evidence, Advice: f.Advice}
	if len(f.Replicas) > 0 {
		shown.Title.Text += " (" + report.List(f.Replicas, 3) + ")"
	}
	if f.Kind == diagnose.Note {
		shown.Title.Tone = report.Plain
	}
	shown.Advise(f.Change)
	shown.Links = r.findingLinks(f)
	shown.Evidence += describeRemedies(f.Forecasts)
	var when []string
	for _, p := range f.When {
		if p.Start.After(r.Range.Start) || p.End.Before(r.Range.End) {
			when = append(when, r.period(p.Start, p.End))
		} else {
			when = append(when, "The whole range")
		}
	}
	shown.Facts = slices.DeleteFunc(report.Facts{
		{Label: "When", Value: report.List(when, 3)}, {Label: "Trade-off", Value: f.TradeOff}, {Label: "Confirm", Value: f.Confirm},
	}, func(f report.Fact) bool { return f.Value == "" })
	return shown
}

// describeRemedies words the forecast of an advised change, and of the cheapest that is enough.
func describeRemedies(remedies []forecast.Remedy) string {
	if len(remedies) == 0 {
		return ""
	}
	would := func(r forecast.Remedy) string { return ranged(r.Would, r.Figure.Unit) }
	advised, cheapest := remedies[0], remedies[len(remedies)-1]
	text := fmt.Sprintf(" Forecast: with %s %s, %s of %s would become %s", advised.Change.Setting, advised.Change.Proposed,
		advised.Figure.Title, report.Bounded(advised.Measured, advised.Figure.Unit), would(advised))
	switch {
	case advised.Meets:
		text += ", which likely meets the objectives."
	case !cheapest.Meets:
		text += ". No single change that was tried meets the objectives."
	case cheapest.Change.IsFlag():
		text += fmt.Sprintf(". That is not enough; %s %s likely is, with %s.", cheapest.Change.Setting, cheapest.Change.Proposed, would(cheapest))
	default:
		text += fmt.Sprintf(". No flag is enough; %s replicas likely are, with %s.", cheapest.Change.Proposed, would(cheapest))
	}
	return text + " The model was off by " + percent(advised.Check.Error) + " on data that it had not seen."
}

func (r Report) goodBlocks() []report.Block {
	var facts report.Facts
	for _, f := range r.Findings {
		if f.Kind == diagnose.Good {
			facts = append(facts, report.Fact{Label: r.about(f.Deployment, f.Title), Value: f.Evidence})
		}
	}
	return measured(facts)
}

// period writes the day once if it can.
func (r Report) period(start, end time.Time) string {
	day, _, _ := strings.Cut(r.time(start), " ")
	return r.time(start) + " to " + strings.TrimPrefix(r.time(end), day+" ")
}

func (r Report) incidentBlocks(t timeline) []report.Block {
	if len(r.Incidents) == 0 {
		return nil
	}
	var notes report.Notes
	for _, in := range r.worstIncidents(briefIncidents) {
		text := fmt.Sprintf("%s: %s.", r.period(in.Start, in.End), what(in))
		if spent := budget(in); spent != "" {
			text += " Budget spent: " + spent + "."
		}
		if causes := r.causes(in); len(causes) > 0 {
			text += " Cause: " + causes[0] + "."
		}
		notes = append(notes, r.about(in.ID, text))
	}
	if more := len(r.Incidents) - len(notes); more > 0 {
		notes = append(notes, report.Plural(more, "lesser incident")+" in the HTML, Markdown and JSON reports.")
	}
	page := report.Detail{r.incidentTable(r.worstIncidents(pageIncidents))}
	if len(r.Incidents) > pageIncidents {
		page = append(page, report.Notes{fmt.Sprintf("These are the worst of %d. All are listed at the end.", len(r.Incidents))})
	}
	return append([]report.Block{report.Brief{notes, r.incidentLinks(r.worstIncidents(briefIncidents))}, page}, t.symptom(r.worstIncidents(1)[0])...)
}

// worstIncidents keeps the order of time. Being out of service is worst, then
// spending the most of a budget, then lasting longest.
func (r Report) worstIncidents(n int) []analyzer.Incident {
	worst := slices.Clone(r.Incidents)
	slices.SortStableFunc(worst, func(a, b analyzer.Incident) int {
		return cmp.Or(cmp.Compare(b.DownSeconds+b.StalledSeconds, a.DownSeconds+a.StalledSeconds),
			cmp.Compare(spent(costliest(b)), spent(costliest(a))), cmp.Compare(b.End.Sub(b.Start), a.End.Sub(a.Start)))
	})
	worst = worst[:min(n, len(worst))]
	slices.SortStableFunc(worst, func(a, b analyzer.Incident) int { return a.Start.Compare(b.Start) })
	return worst
}

func (r Report) incidentTable(incidents []analyzer.Incident) report.Table {
	table := report.Table{Sortable: true, Columns: []report.Column{
		{Title: "Start (" + r.zoneName() + ")"}, {Title: "Lasted", Numeric: true}, {Title: "What broke"},
		{Title: "Requests", Numeric: true}, {Title: "Budget spent"}, {Title: "Cause"},
	}}
	for _, in := range incidents {
		row := report.Cells(r.time(in.Start), report.Duration(in.End.Sub(in.Start)), r.about(in.ID, what(in)), "", budget(in),
			cmp.Or(strings.Join(r.causes(in), "; "), "not shown by the data"))
		row[0].Link = r.site().Incident(in)
		if in.Requests != nil {
			row[3].Text = report.Number(*in.Requests)
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// causes returns the titles of an incident's findings.
func (r Report) causes(in analyzer.Incident) (titles []string) {
	for _, f := range r.findingsOf(in) {
		titles = append(titles, strings.TrimSuffix(f.Title, "."))
	}
	return titles
}

func what(in analyzer.Incident) string {
	var parts []string
	if in.DownSeconds > 0 {
		parts = append(parts, "down for "+seconds(in.DownSeconds))
	}
	if in.StalledSeconds > 0 {
		parts = append(parts, "stalled for "+seconds(in.StalledSeconds))
	}
	for _, b := range in.Broken {
		if b.Figure == figure.Availability {
			continue // The time down or stalled says it.
		}
		text := b.Name + " missed"
		if b.Value != nil {
			text = b.Name + " " + report.Against(*b.Value, b.Target, b.Figure.Unit)
		}
		parts = append(parts, text)
	}
	if len(in.Replicas) > 0 {
		parts = append(parts, "on "+report.List(in.Replicas, 3))
	}
	if in.Ongoing {
		parts = append(parts, "not over at the end of the range")
	}
	return strings.Join(parts, ", ")
}

func spent(b analyzer.Broken) float64 { return *cmp.Or(b.BudgetSpent, new(0.0)) }

// costliest returns the objective of whose budget the incident spent most.
func costliest(in analyzer.Incident) (worst analyzer.Broken) {
	for _, b := range in.Broken {
		if spent(b) > spent(worst) {
			worst = b
		}
	}
	return worst
}

func budget(in analyzer.Incident) string {
	b := costliest(in)
	if b.BudgetSpent == nil {
		return ""
	}
	return fmt.Sprintf("at least %s for %s", percent(spent(b)), b.Name)
}
