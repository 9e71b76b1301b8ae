package report

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"strconv"
	"strings"
)

var (
	//go:embed page.css
	pageStyle string
	//go:embed chart.css
	chartStyle string
	//go:embed page.js
	pageScript string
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

// ContentSecurityPolicy lets a page run its own script and style, and ask only its own server for anything.
var ContentSecurityPolicy = fmt.Sprintf("default-src 'none'; script-src '%s'; style-src '%s'; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'",
	digest(pageScript), digest(pageStyle+chartStyle))

// digest names an inline text in a policy. A browser reads every line end as a line feed before it compares.
func digest(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// WriteHTML writes all of d as one page that needs no network. It can be read whole
// without its script, which adds the controls that depend on it.
func WriteHTML(w io.Writer, d Document) error {
	var p page
	p.WriteString(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="` + ContentSecurityPolicy + `">
<link rel="icon" href="data:,">
`)
	p.put("<title>%s</title>\n", d.Title)
	if d.Controls != nil && d.Controls.Refresh > 0 {
		p.put(`<noscript><meta http-equiv="refresh" content="%s"></noscript>`+"\n", wholeSeconds(d.Controls.reloadAfter()))
	}
	p.WriteString("<style>" + pageStyle + chartStyle + "</style>\n<main>\n")
	if d.Controls != nil {
		p.controls(*d.Controls)
	}
	if err := p.content(d); err != nil {
		return err
	}
	p.WriteString("</main>\n" + `<script type="module">` + pageScript + "</script>\n</html>\n")
	_, err := io.WriteString(w, p.String())
	return err
}

// content writes the part of a page that a refresh replaces.
func (p *page) content(d Document) error {
	p.put(`<div id="content"><header class="%s"><p class="title">%s</p><h1>%s</h1><p class="subtitle">%s</p></header>`+"\n",
		d.Headline.Tone.class(), d.Title, d.Headline.Text, d.Subtitle)
	for _, warning := range d.Warnings {
		p.put(`<p class="warning">%s</p>`+"\n", warning)
	}
	sections := room{detail: true, charts: true, links: true, forms: true}.sections(d)
	ids := anchors(sections)
	if d.Contents {
		var contents Links
		for i, section := range sections {
			if section.Title != "" {
				contents = append(contents, Text{Text: section.Title, Link: "#" + ids[i]})
			}
		}
		p.links("contents", "Contents", contents)
	}
	for i, section := range sections {
		if err := p.section(section, ids[i]); err != nil {
			return err
		}
	}
	p.put("</div>\n")
	return nil
}

// anchors names each section after its title, so that a link to it outlasts a change of the sections before it.
func anchors(sections []Section) (ids []string) {
	seen := map[string]int{}
	for _, section := range sections {
		id := "s-" + slug(section.Title)
		if seen[id]++; seen[id] > 1 {
			id += "." + strconv.Itoa(seen[id])
		}
		ids = append(ids, id)
	}
	return ids
}

func (p *page) section(section Section, id string) error {
	end := "</section>\n"
	if section.Folded {
		p.put(`<details id="%s"><summary><h2>%s</h2></summary>`+"\n", id, section.Title)
		end = "</details>\n"
	} else {
		p.put(`<section id="%s">`, id)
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
	return nil
}

// text writes t, as a link if it has one.
func (p *page) text(t Text) {
	if t.Link == "" || t.Text == "" {
		p.put("%s", t.Text)
	} else {
		p.put(`<a href="%s">%s</a>`, t.Link, t.Text)
	}
}

// links writes a row of links. One that leads nowhere stands for the present page.
func (p *page) links(class, label string, links Links) {
	if len(links) == 0 {
		return
	}
	p.put(`<nav class="%s" aria-label="%s">`, class, label)
	for _, l := range links {
		if l.Link == "" {
			p.put(`<b aria-current="page">%s</b>`, l.Text)
		} else {
			p.text(l)
		}
	}
	p.put("</nav>")
}

func (p *page) chart(c Chart) error {
	title, note := c.caption()
	drawing, err := c.draw()
	if err != nil {
		return fmt.Errorf("drawing %q: %w", title, err)
	}
	p.put(`<figure class="card"><figcaption>%s</figcaption><div class="drawing" role="img" aria-label="%s">`, title, title)
	if err := drawing.write(p, "", ""); err != nil {
		return err
	}
	p.put("</div>")
	if drawing.hover != nil {
		// The encoder escapes "<", so no text can end the element.
		p.put(`<script type="application/json">`)
		if err := json.NewEncoder(p).Encode(drawing.hover()); err != nil {
			return fmt.Errorf("writing the values of %q: %w", title, err)
		}
		p.put("</script>")
	}
	p.optional("<p>%s</p>", note)
	p.put("</figure>")
	return nil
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
		if b.Change != "" {
			p.put(`<p class="change"><span>%s</span><code>%s</code></p>`, b.changeLabel(), b.Change)
		}
		p.optional("<p>%s</p>", b.Advice)
		p.links("links", "Related pages", b.Links)
		p.put("</div>")
		p.facts("aside", b.Facts)
		p.put("</article>")
	case Chart:
		return p.chart(b)
	case Links:
		p.links("links", "Related pages", b)
	case Form:
		p.form(b)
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
	class := "card table"
	if t.Sortable {
		class += " sortable"
	}
	p.put(`<div class="%s"><table><thead><tr>`, class)
	for _, c := range t.Columns {
		p.put(`<th class="%s">%s</th>`, align(c), c.Title)
	}
	p.put("</tr></thead><tbody>\n")
	for _, row := range t.Rows {
		p.put("<tr>")
		for i, cell := range row {
			p.put(`<td class="%s%s" data-title="%s">`, align(t.Columns[i]), cell.Tone.class(), t.Columns[i].Title)
			p.text(cell)
			p.put("</td>")
		}
		p.put("</tr>\n")
	}
	p.put("</tbody></table></div>")
}
