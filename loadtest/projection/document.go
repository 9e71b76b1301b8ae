package projection

import (
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

var shown = []figure.Figure{figure.Throughput, figure.Percentile(catalog.TTFT, 95), figure.Percentile(catalog.ITL, 95), figure.Mean(catalog.E2E)}

// Document implements report.Subject.
func (a *Answer) Document() report.Document {
	table := report.Table{Columns: []report.Column{{Title: "Level"}}}
	for _, f := range shown {
		table.Columns = append(table.Columns, report.Column{Title: f.Title, Numeric: true})
	}
	table.Columns = append(table.Columns, report.Column{Title: "Latency objectives"})
	verdicts := map[slo.Verdict]string{slo.Met: "would be met", slo.Missed: "would be missed", slo.Undetermined: "too close to tell"}
	var met int
	for _, r := range a.Runs {
		row := report.Cells(r.Name)
		for _, f := range shown {
			text := "none"
			if got, isGiven := r.Forecast[f.Name]; isGiven {
				text = fmt.Sprintf("%s (%s)", report.Quantity(got.Value, f.Unit), report.Bounded(figure.Between(got.Low, got.Value, got.High), f.Unit))
			}
			row = append(row, report.Text{Text: text})
		}
		if table.Rows = append(table.Rows, append(row, report.Text{Text: verdicts[r.Verdict]})); r.Verdict == slo.Met {
			met++
		}
	}
	notes := report.Notes{"Each range should hold the truth nine times in ten.", "Check: " + a.Check.String() + "."}
	for _, c := range a.Changes {
		notes = append(notes, "With "+c.Setting+" "+c.Proposed+".")
	}
	d := report.Document{
		Title: "Forecast", Subtitle: a.Runs[0].Scenario.Model, Warnings: a.Warnings,
		Headline: report.Text{Text: fmt.Sprintf("Forecast, not a measurement: %d of %s would meet the latency objectives.", met, report.Plural(len(a.Runs), "level"))},
		Sections: []report.Section{{Title: "Forecast", Blocks: []report.Block{table, notes, a.chart()}}},
	}
	if a.Simulated {
		d.Warnings = append([]string{"Simulated data: the fit describes no real server."}, d.Warnings...)
	}
	return d
}

// chart sets the mean time of a request against throughput, which every tool's results have.
func (a *Answer) chart() report.Plot {
	latency := figure.Mean(catalog.E2E)
	measured, forecast := report.Series{Name: "Measured", Style: report.Dots}, report.Series{Name: "Forecast", Style: report.Dots}
	for _, o := range a.measured {
		if seconds := o.Seen[latency]; seconds > 0 {
			measured.Points = append(measured.Points, report.Point{X: o.Seen[figure.Throughput], Y: new(figure.Exactly(seconds))})
		}
	}
	for _, r := range a.Runs {
		got := r.Forecast[latency.Name]
		forecast.Points = append(forecast.Points, report.Point{X: r.OutputRate, Y: new(figure.Between(got.Low, got.Value, got.High)), Label: r.Name})
	}
	return report.Plot{
		Title: "Latency against load", Series: []report.Series{measured, forecast},
		X: report.Axis{Title: "Throughput", Unit: catalog.TokensPerSecond}, Y: report.Axis{Title: latency.Title, Unit: latency.Unit},
	}
}
