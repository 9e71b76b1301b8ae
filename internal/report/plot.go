package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"gpubooster/internal/figure"
)

const (
	plotHeight = 340
	// colours is how many series chart.css tells apart.
	colours = 8
)

// A frame places a plot's values on a canvas.
type frame struct {
	*canvas
	box
	x, y scale
}

func (f frame) at(x, y float64) spot {
	return spot{f.x.place(x, f.left, f.right), f.y.place(y, f.bottom, f.top)}
}

func (s Series) colourAt(place int) string { return colour(cmp.Or(s.Colour, place+1) - 1) }

func colour(series int) string { return "s" + strconv.Itoa(series%colours) }

func (p Plot) draw() (*canvas, error) {
	series, keys := stack(p.Series), p.keys()
	var f frame
	f.x, f.y = p.fit(series)
	f.box = box{left: 6 * letterWidth, top: layOut(keys) + 24, right: chartWidth - 12}
	for _, t := range f.y.ticks {
		f.left = max(f.left, widthOf(t.Label)+letterWidth)
	}
	if p.Y.Title != "" {
		f.top += lineHeight
	}
	f.bottom = f.top + plotHeight
	height := f.bottom + 48
	if p.X.Title != "" {
		height += lineHeight
	}
	f.canvas = newCanvas(height)

	f.legend(keys)
	f.text("label", shorten(p.Y.Title, chartWidth), spot{0, f.top - lineHeight})
	f.text("label middle", shorten(p.X.Title, f.right-f.left), spot{(f.left + f.right) / 2, height - lineHeight/2})
	f.labelX(f.x, f.box)
	for _, t := range f.y.ticks {
		y := f.at(0, t.Value).y
		f.path("rule", spot{f.left, y}, spot{f.right, y})
		f.text("label end", t.Label, spot{f.left - 12, y})
	}
	for _, s := range p.Spans {
		f.rect("span", box{f.at(s.From, 0).x - 2, f.top, f.at(s.To, 0).x + 2, f.bottom})
	}
	for i, s := range series {
		f.series(s, s.colourAt(i))
	}
	for _, t := range p.Targets {
		y := f.at(0, t.Value).y
		f.path("target", spot{f.left, y}, spot{f.right, y})
	}
	for _, c := range p.Changes {
		x := f.at(c.Value, 0).x
		f.path("event", spot{x, f.top}, spot{x, f.bottom})
	}
	f.labelPoints(series)
	f.hover = func() hover { return p.hover(f, series) }
	return f.canvas, nil
}

func (p Plot) keys() (keys []key) {
	add := func(k key) {
		if k.label != "" && !slices.Contains(keys, k) {
			keys = append(keys, k)
		}
	}
	for i, s := range p.Series {
		add(key{class: "solid " + s.colourAt(i), label: s.Name})
	}
	for _, t := range p.Targets {
		add(key{class: "target", label: t.Label, isLine: true})
	}
	for _, s := range p.Spans {
		add(key{class: "span", label: s.Label})
	}
	if len(p.Changes) > 0 {
		add(key{class: "event", label: "Change", isLine: true})
	}
	return keys
}

func (p Plot) fit(series []Series) (x, y scale) {
	var xs, ys []float64
	for _, s := range series {
		for _, point := range s.Points {
			if xs = append(xs, point.X); point.Y != nil {
				ys = append(ys, point.Y.Lower, point.Y.Upper)
			}
			if point.Y != nil && point.Y.IsOpen() {
				ys = append(ys, point.Y.Lower*1.1) // Its band needs room to show.
			}
		}
	}
	for _, t := range p.Targets {
		ys = append(ys, t.Value)
	}
	return p.X.fit(xs), p.Y.fit(ys)
}

// stack turns each stacked series into the band that its lower bounds add to
// those before it. A gap in one is a gap in all above it.
func stack(series []Series) []Series {
	series = slices.Clone(series)
	var below []Point
	for i, s := range series {
		if s.Style != Stacked {
			continue
		}
		points := make([]Point, len(s.Points))
		for j, p := range s.Points {
			base := &figure.Estimate{}
			if j < len(below) {
				base = below[j].Y
			}
			if points[j].X = p.X; p.Y != nil && base != nil {
				points[j].Y = &figure.Estimate{Lower: base.Upper, Upper: base.Upper + p.Y.Lower}
			}
		}
		series[i].Points, below = points, points
	}
	return series
}

// series draws bounds and never the guess between them, except as a dot.
func (f frame) series(s Series, colour string) {
	var lower, upper []spot
	flush := func() {
		switch {
		case len(lower) == 0 || s.Style == Dots:
		case s.Style == Stacked:
			slices.Reverse(upper)
			f.path("area "+colour, slices.Concat(lower, upper)...)
		case slices.Equal(lower, upper):
			f.path("line "+colour, lower...)
		default:
			slices.Reverse(upper)
			f.path("band "+colour, slices.Concat(lower, upper, lower[:1])...)
		}
		lower, upper = nil, nil
	}
	for _, p := range s.Points {
		if p.Y == nil {
			flush()
			continue
		}
		low, high := f.at(p.X, p.Y.Lower), f.at(p.X, p.Y.Upper)
		lower, upper = append(lower, low), append(upper, high)
		if s.Style == Dots || s.Style == Curve {
			f.path("line "+colour, low, high)
			f.path("dot "+colour, f.at(p.X, p.Y.Value))
		}
	}
	flush()
}

// labelPoints leaves out a label that would cover an earlier one.
func (f frame) labelPoints(series []Series) {
	var taken []box
	for _, s := range series {
		for _, p := range s.Points {
			if p.Label == "" || p.Y == nil || math.IsNaN(p.Y.Value) {
				continue
			}
			label, at := shorten(p.Label, chartWidth/3), f.at(p.X, p.Y.Value)
			b := box{left: min(at.x+12, chartWidth-widthOf(label)), top: max(at.y-lineHeight, f.top-lineHeight/2)}
			b.right, b.bottom = b.left+widthOf(label), b.top+lineHeight*3/4
			if !slices.ContainsFunc(taken, func(t box) bool { return t.left < b.right && b.left < t.right && t.top < b.bottom && b.top < t.bottom }) {
				f.text("label", label, spot{b.left, (b.top + b.bottom) / 2})
				taken = append(taken, b)
			}
		}
	}
}
