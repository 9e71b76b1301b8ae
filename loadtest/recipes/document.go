package recipes

import (
	"fmt"
	"strconv"

	"gpubooster/internal/report"
)

// A Summary says what became of a database.
type Summary struct {
	Recipes int   `json:"recipes"`
	Keys    []Key `json:"key_recipes"`
	// Files are the paths that were written.
	Files []string `json:"files"`
}

// Document lays out the summary with a row for each group.
func (s Summary) Document() report.Document {
	table := report.Table{Columns: []report.Column{
		{Title: "Model"}, {Title: "GPU"}, {Title: "GPUs", Numeric: true}, {Title: "Input", Numeric: true}, {Title: "Output", Numeric: true}, {Title: "Concurrency"},
	}}
	for _, group := range groupBy(s.Keys, func(k Key) Group { return k.Group }) {
		var levels []string
		for _, k := range group {
			if levels = append(levels, strconv.Itoa(k.Concurrency)); k.Profile != "" {
				levels[len(levels)-1] += " (" + k.Profile + ")"
			}
		}
		g := group[0]
		table.Rows = append(table.Rows, report.Cells(g.Model, g.GPU, strconv.Itoa(g.GPUs), strconv.Itoa(g.InputTokens), strconv.Itoa(g.OutputTokens), report.List(levels, len(levels))))
	}
	return report.Document{
		Title:    "Key recipes",
		Headline: report.Text{Text: fmt.Sprintf("%s from %s in %s.", report.Plural(len(s.Keys), "test"), report.Plural(s.Recipes, "recipe"), report.Plural(len(table.Rows), "group"))},
		Sections: []report.Section{{Blocks: []report.Block{table}}, {Title: "Written", Blocks: []report.Block{report.Notes(s.Files)}}},
	}
}
