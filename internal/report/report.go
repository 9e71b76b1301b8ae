// Package report is one document model with a renderer for each format.
// Renderers compute nothing, and every string in a document is plain text.
package report

import (
	"net/url"
	"time"

	"gpubooster/internal/engine"
)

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
	// Link, unless empty, is the URL that the text leads to on a page.
	Link string
}

// A Document is a report. Its headline is the verdict.
type Document struct {
	Title    string
	Subtitle string
	Headline Text
	// Warnings qualify everything below them.
	Warnings []string
	// Contents starts a page with a list of its titled sections.
	Contents bool
	// Controls are those of a page that a server answers for. A saved file has none.
	Controls *Controls
	Sections []Section
}

// Controls lead from a served page to others. With them, a drag across a chart of time
// asks for the page again with the parameters start and end.
type Controls struct {
	// Trail lists the pages above this one, and then this one.
	Trail Links
	// Picker chooses the period, and Shortcuts lead to the usual ones.
	Picker    Form
	Shortcuts Links
	// Permalink is the page's URL with a fixed period.
	Permalink string
	// Age is that of the data. It is nil if the period is over or there is no data.
	Age *time.Duration
	// Refresh, unless 0, is the time after which the page is fetched again.
	Refresh time.Duration
}

// A Form asks for the page again with other query parameters. Only a served page should have one.
type Form struct {
	Fields []Field
	// Hidden holds the parameters that stay as they are.
	Hidden url.Values
	Submit string
}

// A Field is one query parameter. With options it is a list to choose from.
type Field struct {
	Name, Label, Value, Placeholder string
	Options                         []Option
	// Suggestions are offered while the reader types.
	Suggestions []string
}

// An Option is one choice of a field.
type Option struct{ Value, Label string }

// A Section is a titled list of blocks.
type Section struct {
	Title string
	// Detail sections are left out where space is short, as on a terminal and in Slack.
	Detail bool
	// Folded sections are for look-up, and start closed on a page.
	Folded bool
	Blocks []Block
}

// A Block is a Table, Facts, Notes, Stats, Links, a Finding, a Chart, a Form, or a
// Detail or Brief that holds others.
type Block interface{ block() }

// A Table has one cell in each row for each column.
type Table struct {
	Columns []Column
	Rows    [][]Text
	// Sortable lets the reader of a page sort by any column, and filter a long table.
	Sortable bool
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

// Links lead to other pages. Pages and Slack show them, and Slack needs absolute URLs.
type Links []Text

// Stats are the few figures that a reader should see first.
type Stats []Stat

// A Stat is one prominent figure.
type Stat struct {
	Label string
	Value Text
	Note  string
}

// A Finding is a claim with its evidence and what to do about it.
type Finding struct {
	Title    Text
	Evidence string
	// Change is a setting as it would be typed, and nothing else, since it gets copied.
	// Current is the setting's value now, if that is known.
	Change, Current string
	// Advice is a sentence.
	Advice string
	// Facts are left out where space is short.
	Facts Facts
	Links Links
}

// Advise sets the finding's change. A nil one leaves it as it is.
func (f *Finding) Advise(c *engine.Change) {
	if c != nil {
		f.Change, f.Current = c.Typed(), c.Current
	}
}

// changeLabel stands before the change.
func (f Finding) changeLabel() string {
	if f.Current == "" {
		return "Change"
	}
	return "Change (now " + f.Current + ")"
}

// Detail holds blocks that are left out where space is short.
type Detail []Block

// Brief holds blocks that are shown only where space is short.
type Brief []Block

func (Table) block()   {}
func (Facts) block()   {}
func (Notes) block()   {}
func (Stats) block()   {}
func (Finding) block() {}
func (Links) block()   {}
func (Form) block()    {}
func (Detail) block()  {}
func (Brief) block()   {}

// room says what a format can show.
type room struct{ detail, charts, links, forms bool }

// sections returns what fits: no Detail or Brief is left, and no empty section.
func (r room) sections(d Document) (all []Section) {
	for _, s := range d.Sections {
		if s.Blocks = r.blocks(s.Blocks); len(s.Blocks) > 0 && (r.detail || !s.Detail) {
			all = append(all, s)
		}
	}
	return all
}

func (r room) blocks(blocks []Block) (all []Block) {
	for _, block := range blocks {
		switch b := block.(type) {
		case Detail:
			if r.detail {
				all = append(all, r.blocks(b)...)
			}
		case Brief:
			if !r.detail {
				all = append(all, r.blocks(b)...)
			}
		case Links:
			if r.links && len(b) > 0 {
				all = append(all, b)
			}
		case Form:
			if r.forms {
				all = append(all, b)
			}
		case Chart:
			if r.charts {
				all = append(all, b)
			}
		default:
			all = append(all, b)
		}
	}
	return all
}

// facts is how stats read where they cannot stand out.
func (s Stats) facts() (facts Facts) {
	for _, stat := range s {
		f := Fact{stat.Label, stat.Value.Text}
		if stat.Note != "" {
			f.Value += " (" + stat.Note + ")"
		}
		facts = append(facts, f)
	}
	return facts
}

// Cells returns a row of plain cells.
func Cells(texts ...string) []Text {
	row := make([]Text, len(texts))
	for i, t := range texts {
		row[i] = Text{Text: t}
	}
	return row
}
