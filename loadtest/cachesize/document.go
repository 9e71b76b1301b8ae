package cachesize

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// GiB is the gigabyte of vLLM's log and of LMCache's settings.
const GiB = 1 << 30

func count(n int64) string { return report.Number(float64(n)) }

func percent(ratio float64) string { return report.Quantity(ratio, catalog.Ratio) }

// size writes a capacity in the most useful unit that is known.
func (p Point) size() string {
	if p.CapacityBytes != nil {
		return report.Number(*p.CapacityBytes/GiB) + " GiB"
	}
	return count(p.CapacityTokens) + " tokens"
}

// Document lays out the result for people.
func (r *Result) Document() report.Document {
	t := r.Trace
	d := report.Document{
		Title: "Cache size",
		Subtitle: fmt.Sprintf("%s: %s over %s, %s prompt tokens in blocks of %d", t.Name, report.Plural(t.Requests, "request"),
			report.Duration(time.Duration(t.Seconds*float64(time.Second))), count(t.InputTokens), t.BlockTokens),
		Warnings: r.Warnings,
	}
	if r.Knee == nil {
		d.Headline = report.Text{Text: "No prompt starts with an earlier one's block, so a cache of any size gets no hits.", Tone: report.Bad}
		return d
	}
	d.Headline.Text = fmt.Sprintf("A cache of %s serves %s of prompt tokens, and no size serves more than %s.",
		r.Knee.size(), percent(r.Knee.TokenHitRatio), percent(r.Unlimited.TokenHitRatio))

	capacities := r.table()
	for _, p := range r.Points {
		capacities.Rows = append(capacities.Rows, p.cells())
	}
	d.Sections = []report.Section{
		{Title: "How much cache", Blocks: r.needs()},
		{Title: "Hit ratio by capacity", Blocks: []report.Block{r.plot(), capacities}},
		{Title: "Chunk size", Blocks: r.chunks()},
		{Blocks: []report.Block{r.notes()}},
	}
	if r.Tiers != nil {
		d.Headline.Text += " " + r.tierAdvice()
		d.Warnings = slices.Concat(d.Warnings, r.Tiers.Warnings)
		if r.Tiers.Simulated {
			d.Warnings = append(d.Warnings, "Simulated data: the fit describes no real server.")
		}
		d.Sections = slices.Insert(d.Sections, 1, report.Section{Title: "What a second tier would do", Blocks: r.tiers()})
	}
	return d
}

// table returns the columns of Point.cells, after any others.
func (r *Result) table(first ...report.Column) report.Table {
	t := report.Table{Columns: first}
	for _, title := range []string{"Blocks", "Tokens", "GiB", "Hit blocks", "Hit ratio"} {
		if title != "GiB" || r.BytesPerToken > 0 {
			t.Columns = append(t.Columns, report.Column{Title: title, Numeric: true})
		}
	}
	return t
}

func (p Point) cells(texts ...string) []report.Text {
	texts = append(texts, count(p.CapacityBlocks), count(p.CapacityTokens))
	if p.CapacityBytes != nil {
		texts = append(texts, report.Number(*p.CapacityBytes/GiB))
	}
	return report.Cells(append(texts, count(p.HitBlocks), percent(p.TokenHitRatio))...)
}

func (r *Result) needs() []report.Block {
	t := r.table(report.Column{Title: "To get"})
	t.Rows = append(t.Rows, r.Knee.cells("The knee"))
	for _, s := range r.Shares {
		t.Rows = append(t.Rows, s.cells(percent(s.Share)+" of all hits"))
	}
	t.Rows = append(t.Rows, r.Unlimited.cells("All hits"))
	notes := report.Notes{"Past the knee, added cache buys fewer hits than the average over the whole curve."}
	switch {
	case r.Target == nil:
	case r.Target.Point == nil:
		notes = append(notes, "No size reaches the objective of "+percent(r.Target.Ratio)+": these prompts repeat too little.")
	default:
		t.Rows = append(t.Rows, r.Target.Point.cells("The objective of "+percent(r.Target.Ratio)))
	}
	return []report.Block{t, notes}
}

func (r *Result) plot() report.Plot {
	plot := report.Plot{
		Title: "Prompt tokens served from the cache",
		X:     report.Axis{Title: "Capacity in tokens", Log: true}, Y: report.Axis{Unit: catalog.Ratio},
		Targets: []report.Mark{{Label: "Unlimited", Value: r.Unlimited.TokenHitRatio}},
	}
	if r.BytesPerToken > 0 {
		plot.X.Title = "Capacity in GiB"
	}
	place := func(p Point) report.Point {
		x := float64(p.CapacityTokens)
		if p.CapacityBytes != nil {
			x = *p.CapacityBytes / GiB
		}
		return report.Point{X: x, Y: new(figure.Exactly(p.TokenHitRatio))}
	}
	line := report.Series{Name: "Hit ratio"}
	for _, p := range r.drawn {
		line.Points = append(line.Points, place(p))
	}
	plot.Series = []report.Series{line, {Name: "Knee at " + r.Knee.size(), Style: report.Dots, Points: []report.Point{place(*r.Knee)}}}
	return plot
}

func (r *Result) chunks() []report.Block {
	t := report.Table{Columns: []report.Column{
		{Title: "Chunk, tokens", Numeric: true}, {Title: "Hit ratio at the knee", Numeric: true}, {Title: "Unlimited", Numeric: true},
	}}
	for _, c := range r.Chunks {
		t.Rows = append(t.Rows, report.Cells(count(c.Tokens), percent(c.AtKnee), percent(c.TokenHitRatio)))
	}
	return []report.Block{t, report.Notes{
		"Only whole chunks are stored and matched, so doubling the size never matches more of a prompt.",
		fmt.Sprintf("This trace cannot show chunks under %d tokens.", r.Trace.BlockTokens),
	}}
}

func (r *Result) notes() report.Notes {
	notes := report.Notes{"The hit ratio counts prompt tokens, for one LRU cache that starts empty and sees every request."}
	if r.BytesPerToken > 0 {
		notes = append(notes, "Sizes are for one copy of the cache, at "+count(r.BytesPerToken)+" bytes a token.")
	}
	return notes
}
