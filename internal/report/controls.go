package report

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// reloadAfter is the time between refreshes without the script. Those undo what the
// reader has typed or unfolded, so they are rare once there is something to read.
func (c Controls) reloadAfter() time.Duration {
	if c.Age == nil {
		return c.Refresh
	}
	return max(c.Refresh, time.Minute)
}

func wholeSeconds(d time.Duration) string { return strconv.Itoa(int(d.Round(time.Second).Seconds())) }

func (p *page) controls(c Controls) {
	p.put(`<div class="controls">`)
	p.links("trail", "Pages above this one", c.Trail)
	p.form(c.Picker)
	p.put(`<div class="period">`)
	p.links("shortcuts", "Usual periods", c.Shortcuts)
	p.put(`<p id="status" data-refresh="%s">`, strconv.FormatInt(c.Refresh.Milliseconds(), 10))
	if c.Age != nil {
		p.put(`Live: read <time data-age="%s">%s</time> ago.`, wholeSeconds(*c.Age), Duration(*c.Age))
	}
	p.optional(` <a id="permalink" href="%s">Link to this period</a>`, c.Permalink)
	p.put("</p></div></div>\n")
}

// form turns off the browser's memory of fields, which after Back would show another page's values.
func (p *page) form(f Form) {
	p.put(`<form method="get" autocomplete="off">`)
	for _, name := range slices.Sorted(maps.Keys(f.Hidden)) {
		for _, value := range f.Hidden[name] {
			p.put(`<input type="hidden" name="%s" value="%s">`, name, value)
		}
	}
	for _, field := range f.Fields {
		p.put("<label>%s", field.Label)
		if field.Options == nil {
			p.input(field)
		} else {
			p.choice(field)
		}
		p.put("</label>")
	}
	p.put("<button>%s</button></form>\n", f.Submit)
}

func (p *page) input(f Field) {
	p.put(`<input name="%s" value="%s" placeholder="%s" spellcheck="false" autocapitalize="off"`, f.Name, f.Value, f.Placeholder)
	if len(f.Suggestions) == 0 {
		p.put(">")
		return
	}
	p.put(` list="list-%s"><datalist id="list-%s">`, f.Name, f.Name)
	for _, suggestion := range f.Suggestions {
		p.put(`<option value="%s">`, suggestion)
	}
	p.put("</datalist>")
}

func (p *page) choice(f Field) {
	p.put(`<select name="%s">`, f.Name)
	for _, o := range f.Options {
		if p.put(`<option value="%s"`, o.Value); o.Value == f.Value {
			p.put(" selected")
		}
		p.put(">%s</option>", o.Label)
	}
	p.put("</select>")
}
