package report

const (
	barRow       = 68
	barThickness = 16
)

func (b Bars) draw() (*canvas, error) {
	var keys []key
	s := scale{high: b.Limit}
	if b.Limit <= 0 {
		var values []float64
		for _, bar := range b.Bars {
			if bar.Value != nil {
				values = append(values, bar.Value.Lower, bar.Value.Upper)
			}
		}
		if b.Target != nil {
			values = append(values, b.Target.Value)
		}
		s = Axis{}.fit(values)
	}
	if b.Target != nil {
		keys = []key{{class: "goal", label: b.Target.Label, isLine: true}}
	}
	top := layOut(keys)
	c := newCanvas(top + barRow*len(b.Bars) + 8)
	c.legend(keys)
	for _, bar := range b.Bars {
		class, text := bar.Text.Tone.class(), shorten(bar.Text.Text, chartWidth/2)
		c.text("label toned plain", shorten(bar.Label, chartWidth-widthOf(text)-letterWidth), spot{0, top + 24})
		c.text("label toned end "+class, text, spot{chartWidth, top + 24})
		if bar.Text.Tone == Plain {
			class = colour(0)
		}
		upTo := func(v float64) box { return box{0, top + 44, s.place(v, 0, chartWidth), top + 44 + barThickness} }
		c.rect("track", upTo(s.high))
		if bar.Value != nil {
			c.rect("pale "+class, upTo(bar.Value.Upper))
			c.rect("solid "+class, upTo(bar.Value.Lower))
		}
		if b.Target != nil {
			t := upTo(b.Target.Value)
			c.path("goal", spot{t.right, t.top - 5}, spot{t.right, t.bottom + 5})
		}
		top += barRow
	}
	return c, nil
}
