package report

import (
	"io"
	"strings"
	"unicode"

	"charm.land/lipgloss/v2"
	"charm.land/lipgloss/v2/table"
)

const textWidth = 110

func (t Tone) style() lipgloss.Style {
	s := lipgloss.NewStyle()
	switch t {
	case Good:
		return s.Foreground(lipgloss.Green)
	case Bad:
		return s.Foreground(lipgloss.Red)
	case Unsure:
		return s.Foreground(lipgloss.Yellow)
	case Muted:
		return s.Faint(true)
	default:
		return s
	}
}

// OneLine keeps a user's text from moving the cursor, starting a line, or turning
// the text around it from right to left.
func OneLine(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsControl(r), r == '\u2028', r == '\u2029':
			return ' '
		case unicode.Is(unicode.Bidi_Control, r):
			return -1
		default:
			return r
		}
	}, s)
}

// WriteText writes d without its details and charts, in colour if w is a terminal.
func WriteText(w io.Writer, d Document) error {
	lines := []string{
		d.Headline.Tone.style().Bold(true).Render(OneLine(d.Headline.Text)),
		Muted.style().Render(OneLine(d.Subtitle)),
	}
	for _, warning := range d.Warnings {
		lines = append(lines, hang(Unsure.style().Render("!")+" ", warning))
	}
	for _, section := range (room{}).sections(d) {
		lines = append(lines, "")
		if section.Title != "" {
			lines = append(lines, lipgloss.NewStyle().Bold(true).Render(OneLine(section.Title)))
		}
		for _, block := range section.Blocks {
			lines = append(lines, textBlock(block)...)
		}
	}
	var out strings.Builder
	for line := range strings.Lines(strings.Join(lines, "\n")) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	_, err := lipgloss.Fprint(w, out.String())
	return err
}

func textBlock(block Block) (lines []string) {
	switch b := block.(type) {
	case Table:
		lines = append(lines, textTable(b))
	case Facts:
		width := 0
		for _, f := range b {
			width = max(width, lipgloss.Width(OneLine(f.Label)))
		}
		for _, f := range b {
			lines = append(lines, hang(Muted.style().Width(width+2).Render(OneLine(f.Label)), f.Value))
		}
	case Notes:
		for _, note := range b {
			lines = append(lines, hang("- ", note))
		}
	case Stats:
		return textBlock(b.facts())
	case Finding:
		lines = append(lines, b.Title.Tone.style().Render("* "+OneLine(b.Title.Text)), hang("  ", b.Evidence))
		if b.Change != "" {
			lines = append(lines, hang("  "+lipgloss.NewStyle().Bold(true).Render(OneLine(b.changeLabel()))+" ", b.Change))
		} else if b.Advice != "" {
			lines = append(lines, hang("  ", b.Advice))
		}
	}
	return lines
}

// hang wraps text beside a prefix, at spaces only, so that flags stay whole.
func hang(prefix, text string) string {
	indent := lipgloss.Width(prefix)
	out, used := prefix, indent
	for i, word := range strings.Fields(OneLine(text)) {
		switch width := lipgloss.Width(word); {
		case i == 0:
			out, used = out+word, used+width
		case used+1+width > textWidth:
			out, used = out+"\n"+strings.Repeat(" ", indent)+word, indent+width
		default:
			out, used = out+" "+word, used+1+width
		}
	}
	return out
}

func textTable(b Table) string {
	t := table.New().Border(lipgloss.HiddenBorder()).
		BorderTop(false).BorderBottom(false).BorderLeft(false).BorderRight(false).BorderHeader(false).BorderColumn(false).
		StyleFunc(func(row, column int) lipgloss.Style {
			tone := Muted
			if row > 0 {
				tone = b.Rows[row-1][column].Tone
			}
			style := tone.style().PaddingRight(2)
			if b.Columns[column].Numeric {
				style = style.Align(lipgloss.Right)
			}
			return style
		})
	var titles []string
	for _, c := range b.Columns {
		titles = append(titles, OneLine(c.Title))
	}
	t.Row(titles...)
	for _, row := range b.Rows {
		var cells []string
		for _, c := range row {
			cells = append(cells, OneLine(c.Text))
		}
		t.Row(cells...)
	}
	return t.Render()
}
