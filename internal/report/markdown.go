package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"
)

// markup matches what Markdown would not show as typed. An underscore inside a
// word is no markup, and figure names are full of them.
var markup = regexp.MustCompile("[\\\\`*\\[\\]<>|&~$@#]|\\b_+|_+\\b")

func escapeMarkdown(s string) string {
	return markup.ReplaceAllStringFunc(OneLine(s), func(m string) string {
		if m == "<" {
			return "&lt;" // Not every renderer honours a backslash before a tag.
		}
		return strings.Repeat(`\`+m[:1], len(m))
	})
}

// WriteMarkdown writes d as GitHub-flavoured Markdown. Charts need files of
// their own, so only Save includes them.
func WriteMarkdown(w io.Writer, d Document) error { return writeMarkdown(w, d, nil) }

// writeMarkdown includes the charts if it has a way to save one and learn its address.
func writeMarkdown(w io.Writer, d Document, save func(Chart) (string, error)) error {
	var b strings.Builder
	fmt.Fprintf(&b, "# %s\n\n**%s**\n\n%s\n", escapeMarkdown(d.Title), escapeMarkdown(d.Headline.Text), escapeMarkdown(d.Subtitle))
	for _, warning := range d.Warnings {
		fmt.Fprintf(&b, "\n> %s\n", escapeMarkdown(warning))
	}
	for _, section := range (room{detail: true, charts: save != nil}).sections(d) {
		if section.Title != "" {
			fmt.Fprintf(&b, "\n## %s\n", escapeMarkdown(section.Title))
		}
		for _, block := range section.Blocks {
			b.WriteString("\n")
			chart, ok := block.(Chart)
			if !ok {
				markdownBlock(&b, block)
				continue
			}
			address, err := save(chart)
			if err != nil {
				return err
			}
			title, note := chart.caption()
			fmt.Fprintf(&b, "**%s**\n\n![%[1]s](%s)\n", escapeMarkdown(title), address)
			if note != "" {
				fmt.Fprintf(&b, "\n%s\n", escapeMarkdown(note))
			}
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func markdownBlock(out *strings.Builder, block Block) {
	switch b := block.(type) {
	case Table:
		var rule strings.Builder
		for _, c := range b.Columns {
			fmt.Fprintf(out, "| %s ", escapeMarkdown(c.Title))
			if c.Numeric {
				rule.WriteString("|--:")
			} else {
				rule.WriteString("|---")
			}
		}
		fmt.Fprintf(out, "|\n%s|\n", &rule)
		for _, row := range b.Rows {
			for _, cell := range row {
				text := escapeMarkdown(cell.Text)
				if cell.Tone == Bad && text != "" {
					text = "**" + text + "**"
				}
				fmt.Fprintf(out, "| %s ", text)
			}
			out.WriteString("|\n")
		}
	case Facts:
		for _, f := range b {
			fmt.Fprintf(out, "- **%s:** %s\n", escapeMarkdown(f.Label), escapeMarkdown(f.Value))
		}
	case Notes:
		for _, note := range b {
			fmt.Fprintf(out, "- %s\n", escapeMarkdown(note))
		}
	case Stats:
		markdownBlock(out, b.facts())
	case Finding:
		fmt.Fprintf(out, "### %s\n\n%s\n\n", escapeMarkdown(b.Title.Text), escapeMarkdown(b.Evidence))
		if b.Change != "" {
			fmt.Fprintf(out, "- **%s:** %s\n", escapeMarkdown(b.changeLabel()), escapeMarkdown(b.Change))
		}
		if b.Advice != "" {
			fmt.Fprintf(out, "- **Do:** %s\n", escapeMarkdown(b.Advice))
		}
		markdownBlock(out, b.Facts)
	}
}
