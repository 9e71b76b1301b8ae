package report

import (
	"io"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/go-analyze/charts/chartdraw"
)

// Lengths are in a drawing's own units, two to a pixel on a wide page.
const (
	chartWidth = 1000
	// letterWidth is generous, as the reader's browser chooses the font.
	letterWidth = 16
	lineHeight  = 36
	// textDrop moves a line of text from resting on a height to centred on it.
	textDrop = 9
)

type spot struct{ x, y int }

// A box is the part of a drawing that holds its data.
type box struct{ left, top, right, bottom int }

// A canvas draws SVG. Every look is a class of chart.css, so one drawing suits
// a light page, a dark one and paper. The library escapes all text.
type canvas struct {
	r chartdraw.Renderer
	// raster is an image element to go under all else, which the library cannot write.
	raster string
	// hover, unless nil, returns what a page shows under the pointer.
	hover func() hover
}

func newCanvas(height int) *canvas { return &canvas{r: chartdraw.SVG(chartWidth, height)} }

func (c *canvas) path(class string, spots ...spot) {
	c.r.SetClassName(class)
	c.r.MoveTo(spots[0].x, spots[0].y)
	for _, s := range spots[min(1, len(spots)-1):] { // A lone spot is a line to itself: a dot.
		c.r.LineTo(s.x, s.y)
	}
	c.r.FillStroke()
}

func (c *canvas) rect(class string, b box) {
	c.path(class, spot{b.left, b.top}, spot{b.right, b.top}, spot{b.right, b.bottom}, spot{b.left, b.bottom})
}

func (c *canvas) text(class, text string, at spot) {
	c.r.SetClassName(class)
	c.r.Text(OneLine(text), at.x, at.y+textDrop)
}

// write puts extra, which is markup, first inside the root element.
func (c *canvas) write(w io.Writer, attributes, extra string) error {
	var svg strings.Builder
	if err := c.r.Save(&svg); err != nil {
		return err
	}
	root, rest, _ := strings.Cut(svg.String(), ">")
	_, err := io.WriteString(w, root+` class="chart"`+attributes+">"+extra+c.raster+rest)
	return err
}

// writeImage writes a chart as a file that stands alone.
func writeImage(w io.Writer, chart Chart) error {
	c, err := chart.draw()
	if err != nil {
		return err
	}
	return c.write(w, ` width="600"`, "<style>"+chartStyle+`</style><rect class="ground" width="100%" height="100%"/>`)
}

func widthOf(text string) int { return letterWidth * lipgloss.Width(OneLine(text)) }

// shorten fits text into width. It cuts the middle, as names differ at their ends.
func shorten(text string, width int) string {
	if widthOf(text) <= width {
		return text
	}
	letters := []rune(text)
	for keep := min(width/letterWidth, len(letters)) / 2; keep > 0; keep-- {
		if short := string(letters[:keep]) + "…" + string(letters[len(letters)-keep:]); widthOf(short) <= width {
			return short
		}
	}
	return "…"
}

// A key is one entry of a legend.
type key struct {
	class, label string
	isLine       bool
	at           spot
}

const keyWidth = 38

// layOut places keys in rows and returns their height.
func layOut(keys []key) (height int) {
	x := chartWidth
	for i := range keys {
		k := &keys[i]
		k.label = shorten(k.label, chartWidth-keyWidth)
		if x+keyWidth+widthOf(k.label) > chartWidth {
			x, height = 0, height+lineHeight
		}
		k.at = spot{x, height - lineHeight/2}
		x += keyWidth + widthOf(k.label) + 3*letterWidth/2
	}
	return height
}

func (c *canvas) legend(keys []key) {
	for _, k := range keys {
		if k.isLine {
			c.path(k.class, spot{k.at.x + 2, k.at.y}, spot{k.at.x + 28, k.at.y})
		} else {
			c.rect(k.class, box{k.at.x + 6, k.at.y - 10, k.at.x + 26, k.at.y + 10})
		}
		c.text("label", k.label, spot{k.at.x + keyWidth, k.at.y})
	}
}
