package report

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"

	"github.com/go-analyze/charts/chartdraw"
)

const (
	// heatLevels is how many colours stand for 0 to 1.
	heatLevels = 51
	// A row is a pixel high or more until the map is this tall.
	tallestHeatMap = 2400
)

// heatPalette runs from yellow to a blue that still shows on a dark page, and
// ends with nothing, for what was not measured.
func heatPalette() (palette color.Palette) {
	for level := range heatLevels {
		palette = append(palette, chartdraw.Viridis(1-0.75*float64(level)/(heatLevels-1), 0, 1))
	}
	return append(palette, color.Transparent)
}

func (h HeatMap) axis() Axis { return Axis{Time: true, Zone: h.Zone} }

// draw paints the cells as a picture: a fleet has too many for a shape each.
func (h HeatMap) draw() (*canvas, error) {
	if len(h.Rows) == 0 || len(h.Edges) < 2 {
		return nil, errors.New("a heat map needs a row and a column")
	}
	b := box{left: 6 * letterWidth, top: lineHeight + 16, right: chartWidth - 12}
	for _, row := range h.Rows {
		b.left = min(max(b.left, widthOf(row.Label)+letterWidth), chartWidth/3)
	}
	b.bottom = b.top + min(max(plotHeight, 2*len(h.Rows)), 2*lineHeight*len(h.Rows), tallestHeatMap)
	c := newCanvas(b.bottom + 48)
	x := h.axis().fit([]float64{At(h.Edges[0]), At(h.Edges[len(h.Edges)-1])})
	c.labelX(x, b)
	c.hover = func() hover { return h.hover(x, b) }

	// Columns may differ in length, so each line of pixels takes the one under it.
	cells, column := image.NewPaletted(image.Rect(0, 0, b.right-b.left, len(h.Rows)), heatPalette()), 0
	columns := make([]int, cells.Rect.Dx())
	for pixel := range columns {
		for column < len(h.Edges)-2 && x.place(At(h.Edges[column+1]), 0, len(columns)) <= pixel {
			column++
		}
		columns[pixel] = column
	}
	free := b.top
	for i, row := range h.Rows {
		for pixel, column := range columns {
			level := uint8(heatLevels)
			if v := row.Values[column]; v != nil {
				level = uint8(math.Round(min(max(*v, 0), 1) * (heatLevels - 1)))
			}
			cells.Pix[i*cells.Stride+pixel] = level
		}
		if y := b.top + (b.bottom-b.top)*(2*i+1)/(2*len(h.Rows)); y >= free {
			c.text("label end", shorten(row.Label, b.left-letterWidth), spot{b.left - 12, y})
			free = y + lineHeight*5/6
		}
	}

	ramp := image.NewPaletted(image.Rect(0, 0, heatLevels, 1), cells.Palette)
	for level := range ramp.Pix {
		ramp.Pix[level] = uint8(level)
	}
	legend := box{b.left + 3*letterWidth, 8, b.left + 16*letterWidth, lineHeight - 8}
	c.text("label", "0%", spot{b.left, lineHeight / 2})
	c.text("label", "100%; blank: not measured", spot{legend.right + 10, lineHeight / 2})
	return c, errors.Join(c.picture(cells, b), c.picture(ramp, legend))
}

// picture stretches an image over b.
func (c *canvas) picture(img image.Image, b box) error {
	var file bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&file, img); err != nil {
		return err
	}
	c.raster += fmt.Sprintf(`<image x="%d" y="%d" width="%d" height="%d" preserveAspectRatio="none" href="data:image/png;base64,%s"/>`,
		b.left, b.top, b.right-b.left, b.bottom-b.top, base64.StdEncoding.EncodeToString(file.Bytes()))
	return nil
}
