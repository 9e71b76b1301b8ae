package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/analyzer/planning"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// Forecasts is an answer that can be written in every format. Its JSON is the answer's.
type Forecasts struct{ *planning.Answer }

// A plan lays out the forecast of one deployment.
type plan struct{ *planning.Forecast }

// Document lays out a for people.
func (a Forecasts) Document() report.Document {
	d := report.Document{
		Title: "Capacity forecast", Headline: a.headline(),
		Subtitle: fmt.Sprintf("Fitted to %s to %s UTC.%s", report.Time(a.Range.Start), report.Time(a.Range.End), a.asked()),
		Warnings: []string{"These are forecasts of a model, not measurements. Each is followed by its range."},
	}
	if a.Simulated {
		d.Title += " (simulated data)"
		d.Warnings = append(d.Warnings, "Simulated data: these figures describe no real server.")
	}
	d.Warnings = append(d.Warnings, a.Warnings...)
	for i := range a.Forecasts {
		d.Sections = append(d.Sections, plan{&a.Forecasts[i]}.sections(len(a.Forecasts) > 1)...)
	}
	var refused report.Facts
	for _, r := range a.Refusals {
		refused = append(refused, report.Fact{Label: r.String(), Value: r.Reason})
	}
	d.Sections = append(d.Sections, report.Section{Title: "No forecast", Blocks: measured(refused)})
	return d
}

func (a Forecasts) headline() report.Text {
	switch {
	case len(a.Forecasts) == 0:
		return report.Text{Text: "No forecast could be made.", Tone: report.Bad}
	case len(a.Forecasts)+len(a.Refusals) > 1:
		return report.Text{Text: fmt.Sprintf("Forecasts for %d of %d deployments.", len(a.Forecasts), len(a.Forecasts)+len(a.Refusals))}
	}
	f := a.Forecasts[0]
	if f.NeededRange == nil {
		return report.Text{Text: "Forecast: no number of replicas meets the objectives at the hardest time.", Tone: report.Bad}
	}
	text := fmt.Sprintf("Forecast: the hardest time, with %s requests a second, needs %s", report.Number(f.PeakRate), report.Plural(*f.ReplicasNeeded, "replica"))
	if text += rangeAfter(*f.NeededRange, catalog.Count); len(f.Unreachable) > 0 {
		return report.Text{Text: text + ". Its longest prompts miss an objective on any number.", Tone: report.Unsure}
	}
	return report.Text{Text: text + "."}
}

func (a Forecasts) asked() string {
	var parts []string
	q := a.Question
	if q.Traffic > 0 {
		parts = append(parts, report.Number(q.Traffic)+" times the traffic")
	}
	if q.Rate > 0 {
		parts = append(parts, "a peak of "+report.Number(q.Rate)+" requests a second")
	}
	if q.Replicas > 0 {
		parts = append(parts, report.Plural(q.Replicas, "replica"))
	}
	for _, c := range q.Changes {
		parts = append(parts, c.String())
	}
	if parts == nil {
		return ""
	}
	return " Asked: " + strings.Join(parts, ", ") + "."
}

// ranged writes a forecast figure with its range.
func ranged(r forecast.Range, unit catalog.Unit) string {
	return report.Quantity(r.Value, unit) + rangeAfter(r, unit)
}

func rangeAfter(r forecast.Range, unit catalog.Unit) string {
	if low, high := report.Quantity(r.Low, unit), report.Quantity(r.High, unit); low != high {
		return " (" + low + " to " + high + ")"
	}
	return ""
}

func (p plan) sections(isOneOfMany bool) []report.Section {
	of := ""
	if isOneOfMany {
		of = " of " + p.String()
	}
	notes := append(report.Notes{"Check: " + p.Check.String() + "."}, p.Assumptions...)
	outlooks, titles := p.outlooks()
	for i, o := range outlooks {
		if o.FloorReason != "" {
			notes = append(notes, titles[i]+", a replica may take more than is shown, but "+o.FloorReason)
		}
	}
	for _, u := range p.Unreachable {
		notes = append(notes, fmt.Sprintf("For %s, requests (%s) would miss %s even on nearly idle replicas. That time is sized for the other objectives.",
			seconds(u.Seconds), describeMix(u.Mix), strings.Join(u.Objectives, " and ")))
	}
	return []report.Section{
		{Title: "Forecast for " + p.String(), Blocks: slices.Concat([]report.Block{p.outlookTable(), p.figureTable(), notes}, p.charts())},
		{Title: "Replicas by hour of the day" + of, Blocks: p.hourBlocks()},
		{Title: "Splits of the GPUs" + of, Blocks: p.splitBlocks()},
		{Title: "Autoscaler" + of, Blocks: p.autoscalerBlocks()},
	}
}

// outlooks returns the present one and, if it differs, the one that was asked for, with their titles.
func (p plan) outlooks() (all []*planning.Outlook, titles []string) {
	if p.Now == nil {
		return []*planning.Outlook{&p.Outlook}, []string{"As it is"}
	}
	return []*planning.Outlook{p.Now, &p.Outlook}, []string{"As it is", "As asked"}
}

// A outlookColumns is a table with a column for each outlook.
type outlookColumns struct {
	report.Table
	outlooks []*planning.Outlook
}

func (p plan) outlookColumns(title string) *outlookColumns {
	outlooks, titles := p.outlooks()
	c := &outlookColumns{outlooks: outlooks}
	for _, t := range append([]string{title}, titles...) {
		c.Columns = append(c.Columns, report.Column{Title: t})
	}
	return c
}

// add leaves out a row whose cells are all empty.
func (c *outlookColumns) add(label string, cell func(*planning.Outlook) string) {
	row := []string{label}
	for _, o := range c.outlooks {
		row = append(row, cell(o))
	}
	if strings.Join(row, "") != label {
		c.Rows = append(c.Rows, report.Cells(row...))
	}
}

func (p plan) outlookTable() report.Table {
	c := p.outlookColumns("Capacity")
	c.add("Usual request", func(o *planning.Outlook) string { return describeMix(o.Mix) })
	c.add("Highest rate of a replica", func(o *planning.Outlook) string { return capacityRate(o.Capacity) })
	c.add("Limited by", func(o *planning.Outlook) string { return capacityLimit(o.Capacity) })
	c.add("Rate at the hardest time", func(o *planning.Outlook) string { return report.Quantity(o.PeakRate, catalog.PerSecond) })
	c.add("Request at that time", func(o *planning.Outlook) string {
		if o.PeakMix == o.Mix {
			return ""
		}
		return describeMix(o.PeakMix)
	})
	c.add("Replicas needed", func(o *planning.Outlook) string {
		if o.NeededRange == nil {
			return "no number is enough"
		}
		return ranged(*o.NeededRange, catalog.Count)
	})
	return c.Table
}

func describeMix(m planning.Mix) string {
	text := fmt.Sprintf("%.0f in, %.0f out", m.PromptTokens, m.OutputTokens)
	if m.Reuse > 0 {
		text += fmt.Sprintf(", %.0f%% cached", 100*m.Reuse)
	}
	return text
}

func capacityRate(c forecast.Capacity) string {
	if c.Rate.Value == 0 {
		return "none"
	}
	return ranged(c.Rate, catalog.PerSecond)
}

func capacityLimit(c forecast.Capacity) string {
	switch {
	case c.Objective == "":
		return string(c.Limit)
	case c.Rate.Value == 0:
		return "a lone request misses " + c.Objective
	default:
		return string(c.Limit) + ", in " + c.Objective
	}
}

func (p plan) figureTable() report.Table {
	c := p.outlookColumns("At the hardest time")
	c.add("Replicas", func(o *planning.Outlook) string { return strconv.Itoa(o.Replicas) })
	if len(p.Objectives) > 0 {
		verdicts := map[slo.Verdict]string{slo.Met: "would be met", slo.Missed: "would be missed", slo.Undetermined: "may be missed"}
		c.add("Latency objectives", func(o *planning.Outlook) string { return verdicts[o.Verdict] })
	}
	for i, f := range planning.Figures(p.Objectives) {
		label := f.Title
		if i < len(p.Objectives) {
			label += " " + report.Target(p.Objectives[i])
		}
		c.add(label, func(o *planning.Outlook) string {
			if value, isGiven := o.Figures[f.Name]; isGiven {
				return ranged(value, f.Unit)
			} else if o.Overloaded {
				return "grows without end"
			}
			return ""
		})
	}
	return c.Table
}

// charts draws each latency with an objective, or else the first token's, against the load.
func (p plan) charts() (blocks []report.Block) {
	for i, f := range planning.Figures(p.Objectives)[:max(len(p.Objectives), 1)] {
		expected, likeliest := report.Series{Name: "Forecast's range"}, report.Series{Name: "Forecast", Style: report.Curve}
		for _, l := range p.Curve {
			if r, isGiven := l.Figures[f.Name]; isGiven {
				expected.Points = append(expected.Points, report.Point{X: l.Rate, Y: new(figure.Between(r.Low, r.Value, r.High))})
				likeliest.Points = append(likeliest.Points, report.Point{X: l.Rate, Y: new(figure.Exactly(r.Value))})
			}
		}
		plot := report.Plot{
			Title: "Forecast of " + f.Title + " against load", Series: []report.Series{expected, likeliest},
			X: report.Axis{Title: "Requests a second on one replica", Unit: catalog.PerSecond}, Y: report.Axis{Unit: f.Unit, Log: true},
			Note: "The forecast is for the usual request and the asked settings.",
		}
		seen := report.Series{Name: "Measured", Style: report.Dots}
		for _, s := range p.Measured {
			if value, isMeasured := s.Figures[f.Name]; isMeasured {
				seen.Points = append(seen.Points, report.Point{X: s.Rate, Y: &value})
			}
		}
		if len(seen.Points) > 0 {
			plot.Series = append(plot.Series, seen)
			plot.Note += " Measured points have the present settings, and their whiskers are a histogram's bounds."
		}
		if i < len(p.Objectives) {
			plot.Targets = []report.Mark{{Label: "Target " + report.Target(p.Objectives[i]), Value: p.Objectives[i].Target}}
		}
		blocks = append(blocks, plot)
	}
	return blocks
}
