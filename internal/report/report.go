// Package report is one document model with a renderer for each format.
// Renderers compute nothing, and every string in a document is plain text.
package report

// Tone says how a reader should feel about a piece of text.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Good
	Bad
	Unsure
	Muted
)

// Text is plain text with a tone.
type Text struct {
	Text string
	Tone Tone
}

// A Document is a report. Its headline is the verdict.
type Document struct {
	Title    string
	Subtitle string
	Headline Text
	// Warnings qualify everything below them.
	Warnings []string
	Sections []Section
}

// A Section is a titled list of blocks.
type Section struct {
	Title string
	// Detail sections are left out where space is short, as on a terminal.
	Detail bool
	Blocks []Block
}

// A Block is a Table, Facts or Notes.
type Block interface{ block() }

// A Table has one cell in each row for each column.
type Table struct {
	Columns []Column
	Rows    [][]Text
}

// A Column heads a table's column.
type Column struct {
	Title   string
	Numeric bool
}

// Facts are labelled lines.
type Facts []Fact

// A Fact is one labelled line.
type Fact struct{ Label, Value string }

// Notes are sentences, each on its own.
type Notes []string

func (Table) block() {}
func (Facts) block() {}
func (Notes) block() {}

// Cells returns a row of plain cells.
func Cells(texts ...string) []Text {
	row := make([]Text, len(texts))
	for i, t := range texts {
		row[i] = Text{Text: t}
	}
	return row
}
