package report

import (
	_ "embed"
	"fmt"
	"html"
	"io"
	"strings"
)

var (
	//go:embed page.css
	pageStyle string
	//go:embed chart.css
	chartStyle string
)

// A page is HTML in the making. Formats given to put are markup, and every
// argument is escaped, for use as text or inside a quoted attribute.
type page struct{ strings.Builder }

func (p *page) put(format string, texts ...string) {
	for _, text := range texts {
		before, after, _ := strings.Cut(format, "%s")
		p.WriteString(before)
		p.WriteString(html.EscapeString(OneLine(text)))
		format = after
	}
	p.WriteString(format)
}

// optional is put for one text, and writes nothing if that is empty.
func (p *page) optional(format, text string) {
	if text != "" {
		p.put(format, text)
	}
}

func (t Tone) class() string {
	return [...]string{Plain: "plain", Good: "good", Bad: "bad", Unsure: "unsure", Muted: "muted"}[t]
}

// WriteHTML writes all of d as one page that needs no script and no network.
func WriteHTML(w io.Writer, d Document) error {
	var p page
	p.put(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'">
<link rel="icon" href="data:,">
<title>%s</title>
`, d.Title)
	p.WriteString("<style>\n" + pageStyle + chartStyle + "</style>\n<main>\n")
	if d.Form != nil {
		p.form(*d.Form)
	}
	p.put(`<header class="%s"><p class="title">%s</p><h1>%s</h1><p class="subtitle">%s</p></header>`+"\n", d.Headline.Tone.class(), d.Title, d.Headline.Text, d.Subtitle)
	for _, warning := range d.Warnings {
		p.put(`<p class="warning">%s</p>`+"\n", warning)
	}
	for _, section := range (room{detail: true, charts: true}).sections(d) {
		end := "</section>\n"
		if section.Folded {
			p.put("<details><summary><h2>%s</h2></summary>\n", section.Title)
			end = "</details>\n"
		} else {
			p.put("<section>")
			p.optional("<h2>%s</h2>\n", section.Title)
		}
		p.put(`<div class="blocks">`)
		for _, block := range section.Blocks {
			if err := p.block(block); err != nil {
				return err
			}
			p.put("\n")
		}
		p.put("</div>" + end)
	}
	p.put("</main>\n</html>\n")
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) form(f Form) {
	p.put(`<form method="get">`)
	for _, field := range f.Fields {
		p.put("<label>%s", field.Label)
		if field.Options == nil {
			p.put(`<input name="%s" value="%s" placeholder="%s"></label>`, field.Name, field.Value, field.Placeholder)
			continue
		}
		p.put(`<select name="%s">`, field.Name)
		for _, o := range field.Options {
			if p.put(`<option value="%s"`, o.Value); o.Value == field.Value {
				p.put(" selected")
			}
			p.put(">%s</option>", o.Label)
		}
		p.put("</select></label>")
	}
	p.put("<button>%s</button></form>\n", f.Submit)
}

func (p *page) block(block Block) error {
	switch b := block.(type) {
	case Table:
		p.table(b)
	case Facts:
		p.facts("card", b)
	case Notes:
		p.put("<ul>")
		for _, note := range b {
			p.put("<li>%s</li>", note)
		}
		p.put("</ul>")
	case Stats:
		p.put(`<div class="stats">`)
		for _, s := range b {
			p.put(`<p class="card"><span>%s</span><b class="%s">%s</b><small>%s</small></p>`, s.Label, s.Value.Tone.class(), s.Value.Text, s.Note)
		}
		p.put("</div>")
	case Finding:
		p.put(`<article class="card %s"><div><h3>%s</h3><p>%s</p>`, b.Title.Tone.class(), b.Title.Text, b.Evidence)
		p.optional(`<p class="change"><span>Change</span><code>%s</code></p>`, b.Change)
		p.optional("<p>%s</p>", b.Advice)
		p.put("</div>")
		p.facts("aside", b.Facts)
		p.put("</article>")
	case Chart:
		title, note := b.caption()
		drawing, err := b.draw()
		if err != nil {
			return fmt.Errorf("drawing %q: %w", title, err)
		}
		p.put(`<figure class="card"><figcaption>%s</figcaption><div role="img" aria-label="%s">`, title, title)
		if err := drawing.write(p, "", ""); err != nil {
			return err
		}
		p.put("</div>")
		p.optional("<p>%s</p>", note)
		p.put("</figure>")
	}
	return nil
}

func (p *page) facts(class string, facts Facts) {
	if len(facts) == 0 {
		return
	}
	p.put(`<dl class="%s">`, class)
	for _, f := range facts {
		p.put("<dt>%s</dt><dd>%s</dd>", f.Label, f.Value)
	}
	p.put("</dl>")
}

// table gives each cell its column's title, which a narrow page shows beside it.
func (p *page) table(t Table) {
	align := func(c Column) string {
		if c.Numeric {
			return "n "
		}
		return ""
	}
	p.put(`<div class="card table"><table><thead><tr>`)
	for _, c := range t.Columns {
		p.put(`<th class="%s">%s</th>`, align(c), c.Title)
	}
	p.put("</tr></thead><tbody>\n")
	for _, row := range t.Rows {
		p.put("<tr>")
		for i, cell := range row {
			p.put(`<td class="%s%s" data-title="%s">%s</td>`, align(t.Columns[i]), cell.Tone.class(), t.Columns[i].Title, cell.Text)
		}
		p.put("</tr>\n")
	}
	p.put("</tbody></table></div>")
}
