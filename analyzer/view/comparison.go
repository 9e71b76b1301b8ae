package view

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// sameCoverage is by how much two ranges' coverage may differ for totals to compare.
const sameCoverage = 0.01

func (r Report) comparisonSections() []report.Section {
	c := r.Comparison
	if c == nil {
		return nil
	}
	title := "Against " + seconds(c.EarlierSeconds) + " earlier"
	if c.Missing != "" {
		return []report.Section{{Title: title, Blocks: []report.Block{report.Notes{fmt.Sprintf("No comparison with %s: %s.", r.period(c.Start, c.End), c.Missing)}}}}
	}
	columns := []report.Column{{Title: "Figure"}, {Title: "Now", Numeric: true}, {Title: "Then", Numeric: true}, {Title: "Change"}}
	chief, all := report.Table{Columns: columns}, report.Table{Columns: columns}
	add := func(name string, now, then *float64, unit catalog.Unit, better slo.Comparison, write func(float64) string) {
		if now != nil && then != nil {
			chief.Rows = append(chief.Rows, append(report.Cells(name, write(*now), write(*then)), change(figure.Exactly(*now), figure.Exactly(*then), unit, better)))
		}
	}
	if r.Score != nil && c.Score != nil {
		add("Score", new(*r.Score/100), new(*c.Score/100), catalog.Ratio, slo.AtLeast, func(v float64) string { return fmt.Sprintf("%.0f%%", v*100) })
	}
	compared := []figure.Figure{figure.Throughput, figure.CacheHitRatio}
	for _, o := range r.Objectives {
		chief.Rows = r.appendCompared(chief.Rows, o.Figure, o.Comparison)
		compared = slices.DeleteFunc(compared, func(f figure.Figure) bool { return f == o.Figure })
	}
	for _, f := range compared {
		chief.Rows = r.appendCompared(chief.Rows, f, "")
	}
	if r.Cost != nil && c.Cost != nil {
		add("Energy per million tokens", r.Cost.Joules, c.Cost.Joules, catalog.Count, slo.AtMost, energy)
		add("Cost per million tokens", r.Cost.Price, c.Cost.Price, catalog.Count, slo.AtMost, report.Number)
	}
	figures := figure.All()
	slices.SortStableFunc(figures, func(a, b figure.Figure) int { return cmp.Compare(a.Title, b.Title) })
	for _, f := range figures {
		all.Rows = r.appendCompared(all.Rows, f, "")
	}
	note := fmt.Sprintf("Then is %s %s, with a coverage of %s.", r.period(c.Start, c.End), r.zoneName(), percent(c.Coverage))
	if math.Abs(r.Coverage-c.Coverage) > sameCoverage {
		note += fmt.Sprintf(" Now it is %s, so totals do not compare, and other figures may describe other hours.", percent(r.Coverage))
	}
	return []report.Section{
		{Title: title, Blocks: []report.Block{chief, r.comparedMeans(), report.Notes{note}}},
		{Title: "Every figure, now and then", Detail: true, Folded: true, Blocks: []report.Block{all}},
	}
}

// comparedMeans has the exact means of each deployment.
func (r Report) comparedMeans() report.Table {
	table := report.Table{Columns: []report.Column{{Title: "Exact mean"}, {Title: "Now", Numeric: true}, {Title: "Then", Numeric: true}, {Title: "Change"}}}
	for _, m := range r.Comparison.Models {
		for _, f := range analyzer.ComparedFigures {
			var better slo.Comparison
			if f.Unit == catalog.Seconds {
				better = slo.AtMost
			}
			row := r.comparedRow(m.Now, m.Then, f, better)
			if row == nil {
				continue
			}
			if len(r.Comparison.Models) > 1 {
				row[0].Text = m.String() + ": " + f.Title
			}
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}

// appendCompared adds a row for a figure of the total that either range has.
func (r Report) appendCompared(rows [][]report.Text, f figure.Figure, better slo.Comparison) [][]report.Text {
	if row := r.comparedRow(r.Figures, r.Comparison.Figures, f, better); row != nil {
		return append(rows, row)
	}
	return rows
}

// comparedRow returns nil if neither range has the figure.
func (r Report) comparedRow(figuresNow, figuresThen map[string]figure.Estimate, f figure.Figure, better slo.Comparison) []report.Text {
	now, hasNow := figuresNow[f.Name]
	then, hasThen := figuresThen[f.Name]
	if !hasNow && !hasThen {
		return nil
	}
	row := report.Cells(f.Title, "no data", "no data", "")
	if hasNow {
		row[1].Text = report.Bounded(now, f.Unit)
	}
	if hasThen {
		row[2].Text = report.Bounded(then, f.Unit)
	}
	switch {
	case !hasNow || !hasThen:
	case f.Stat == figure.StatTotal && math.Abs(r.Coverage-r.Comparison.Coverage) > sameCoverage:
		row[3] = report.Text{Text: "coverage differs", Tone: report.Muted}
	default:
		row[3] = change(now, then, f.Unit, better)
	}
	return row
}

// manyTimes is the growth from which a percentage is hard to read.
const manyTimes = 9

func multiple(m figure.Estimate) string { return report.Bounded(m, catalog.Count) + " times as much" }

// change words the difference that the bounds prove: in points for a ratio, and
// otherwise as a share of then. It has a tone if better says which side is good.
func change(now, then figure.Estimate, unit catalog.Unit, better slo.Comparison) report.Text {
	if now.IsExact() && then.IsExact() && math.Abs(now.Value-then.Value) <= 1e-4*then.Value {
		return report.Text{Text: "unchanged", Tone: report.Muted}
	}
	if now.Lower < then.Upper && then.Lower < now.Upper {
		return report.Text{Text: "none proven", Tone: report.Muted}
	}
	rose := now.Lower >= then.Upper
	text := report.Text{Text: "down"}
	least, most := 1-now.Upper/then.Lower, 1-now.Lower/then.Upper
	if rose {
		text.Text, least, most = "up", now.Lower/then.Upper-1, now.Upper/then.Lower-1
	}
	if unit == catalog.Ratio {
		least, most = max(now.Lower-then.Upper, then.Lower-now.Upper), max(now.Upper-then.Lower, then.Upper-now.Lower)
	}
	switch size := figure.Between(least, least, most); {
	case math.IsInf(least, 0) || math.IsNaN(least) || math.IsNaN(most) || least == 0 && size.IsOpen():
	case rose && unit != catalog.Ratio && (least >= manyTimes || most >= manyTimes && !size.IsOpen()):
		text.Text = multiple(figure.Between(least+1, least+1, most+1))
	case size.IsOpen():
		text.Text += " at least " + percent(least)
	case unit == catalog.Ratio:
		text.Text += " " + strings.ReplaceAll(report.Bounded(size, catalog.Ratio), "%", "") + " points"
	default:
		text.Text += " " + report.Bounded(size, catalog.Ratio)
	}
	if better != "" {
		if text.Tone = report.Bad; rose == (better == slo.AtLeast) {
			text.Tone = report.Good
		}
	}
	return text
}
