package report_test

import (
	"math"
	"net/url"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

var awkwardNames = []string{"<script>", "<!channel>", `a|b"c`}

// everything returns a document with every kind of block and name in every text.
func everything(name string) report.Document {
	text, value, start := report.Text{Text: name, Tone: report.Bad}, new(figure.Between(1, 2, 4)), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	points := []report.Point{
		{X: 10, Y: new(figure.Exactly(0.02)), Label: name}, {X: 100, Y: value}, {X: 1000}, {X: 1e4, Y: new(figure.Between(8, 8, math.Inf(1))), Label: name},
	}
	facts := report.Facts{{Label: name, Value: name}}
	links := report.Links{{Text: name, Link: name}}
	form := report.Form{Submit: name, Hidden: url.Values{name: {name}}, Fields: []report.Field{
		{Name: name, Label: name, Value: name, Placeholder: name, Suggestions: []string{name}},
		{Name: name, Label: name, Value: name, Options: []report.Option{{Value: name, Label: name}}},
	}}
	return report.Document{
		Title: name, Subtitle: name, Headline: text, Warnings: []string{name},
		Contents: true, Controls: &report.Controls{Trail: links, Picker: form, Shortcuts: links, Permalink: name, Age: new(time.Minute)},
		Sections: []report.Section{{Title: name, Blocks: []report.Block{
			report.Stats{{Label: name, Value: text, Note: name}}, facts, report.Notes{name},
			report.Finding{Title: text, Evidence: name, Change: name, Advice: name, Facts: facts, Links: links},
			report.Table{Columns: []report.Column{{Title: name}, {Title: name}}, Rows: [][]report.Text{{text, links[0]}}, Sortable: true},
			report.Plot{
				Title: name, Note: name, X: report.Axis{Title: name, Log: true}, Y: report.Axis{Title: name, Unit: catalog.Seconds, Log: true},
				Series:  []report.Series{{Name: name, Style: report.Curve, Points: points}},
				Targets: []report.Mark{{Label: name, Value: 3}}, Spans: []report.Span{{Label: name, From: 20, To: 30}},
			},
			report.Plot{Title: name, Series: []report.Series{{Name: name, Style: report.Dots, Points: points}}},
			report.Bars{Title: name, Target: &report.Mark{Label: name, Value: 3}, Bars: []report.Bar{{Label: name, Value: value, Text: text}, {Label: name}}},
			report.HeatMap{Title: name, Edges: []time.Time{start, start.Add(time.Hour)}, Rows: []report.HeatRow{{Label: name, Values: []*float64{new(0.5)}}}},
		}}},
	}
}

func write(t rapid.TB, format report.Format, d report.Document) string {
	var out strings.Builder
	if err := report.Write(&out, format, d); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func only(blocks ...report.Block) report.Document {
	return report.Document{Sections: []report.Section{{Blocks: blocks}}}
}

func TestEachFormatShowsWhatItHasRoomFor(t *testing.T) {
	d := only(report.Brief{report.Notes{"terse"}}, report.Detail{report.Notes{"lengthy"}}, report.Bars{Title: "drawn"})
	for format, want := range map[report.Format]string{
		report.FormatText: "terse", report.FormatSlack: "terse", report.FormatMarkdown: "lengthy", report.FormatHTML: "lengthy drawn",
	} {
		for _, word := range []string{"terse", "lengthy", "drawn"} {
			if got := strings.Contains(write(t, format, d), word); got != strings.Contains(want, word) {
				t.Errorf("%s has %q: %t", format, word, got)
			}
		}
	}
}
