package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

// A hover is what page.js shows under the pointer. Its texts are written here, so
// that they read as the rest of the report does. Lengths are in the drawing's units.
type hover struct {
	// Box is the left, top, right and bottom of the data.
	Box [4]int `json:"box"`
	// Period has the Unix times at the left and the right of Box, if the axis is one of time.
	Period []float64  `json:"period,omitempty"`
	Keys   []hoverKey `json:"keys,omitempty"`
	// Stops are in order of X.
	Stops []stop `json:"stops"`
	// Rows are those of a heat map, from the top.
	Rows []hoverRow `json:"rows,omitempty"`
}

// A hoverKey names one of the values of every stop.
type hoverKey struct {
	Name   string `json:"name"`
	Colour string `json:"colour,omitempty"`
}

// A stop is a time with the value of each series, or else one point.
type stop struct {
	X int `json:"x"`
	// Y is 0 for a time.
	Y     int    `json:"y,omitempty"`
	Title string `json:"t"`
	// Values has a text for each key, which is empty for a gap.
	Values []string `json:"v,omitempty"`
	Notes  []string `json:"n,omitempty"`
}

// A hoverRow has a percentage for each stop, or notMeasured.
type hoverRow struct {
	Name        string `json:"name"`
	Percentages []byte `json:"percentages,omitempty"`
}

const (
	notMeasured = 255
	// mostValuedRows bounds the size of a page. The rows of a taller heat map have only their names.
	mostValuedRows = 128
)

func (b box) sides() [4]int { return [4]int{b.left, b.top, b.right, b.bottom} }

// hover takes values from the plot's own series, and places from those that were drawn.
func (p Plot) hover(f frame, drawn []Series) hover {
	if p.X.Time {
		return p.hoverOverTime(f)
	}
	h := hover{Box: f.sides(), Stops: []stop{}, Keys: []hoverKey{{Name: OneLine(cmp.Or(p.X.Title, "Across"))}, {Name: OneLine(cmp.Or(p.Y.Title, "Value"))}}}
	for i, s := range p.Series {
		for j, point := range s.Points {
			if shown := drawn[i].Points[j].Y; shown != nil {
				at := f.at(point.X, cmp.Or(shown.Value, shown.Upper))
				values := []string{hoverValue(figure.Exactly(point.X), p.X.Unit), hoverValue(*point.Y, p.Y.Unit)}
				h.Stops = append(h.Stops, stop{X: at.x, Y: at.y, Title: OneLine(pointTitle(s, point)), Values: values})
			}
		}
	}
	slices.SortStableFunc(h.Stops, func(a, b stop) int { return cmp.Compare(a.X, b.X) })
	return h
}

func pointTitle(s Series, p Point) string {
	if p.Name == "" && p.Label != "" && s.Name != "" && s.Name != p.Label {
		return s.Name + ": " + p.Label
	}
	return cmp.Or(p.Name, p.Label, s.Name)
}

func hoverValue(e figure.Estimate, unit catalog.Unit) string {
	if math.IsInf(e.Lower, 0) || math.IsNaN(e.Lower) || math.IsNaN(e.Upper) {
		return ""
	}
	return Bounded(e, unit)
}

func (p Plot) hoverOverTime(f frame) hover {
	h := hover{Box: f.sides(), Stops: []stop{}, Period: []float64{f.x.low, f.x.high}}
	values := map[float64][]string{}
	for i, s := range p.Series {
		h.Keys = append(h.Keys, hoverKey{OneLine(s.Name), s.colourAt(i)})
		for _, point := range s.Points {
			// A gap at an end of the axis is there only to stretch it.
			if point.Y == nil && (point.X == f.x.low || point.X == f.x.high) {
				continue
			}
			if values[point.X] == nil {
				values[point.X] = make([]string, len(p.Series))
			}
			if point.Y != nil {
				values[point.X][i] = hoverValue(*point.Y, p.Y.Unit)
			}
		}
	}
	times := slices.Sorted(maps.Keys(values))
	for _, at := range times {
		h.Stops = append(h.Stops, stop{X: f.at(at, 0).x, Title: p.X.moment(at, f.x), Values: values[at]})
	}
	if len(times) == 0 {
		return h
	}
	for _, change := range p.Changes {
		i, _ := slices.BinarySearch(times, change.Value)
		if isNearerBefore := i == len(times) || i > 0 && change.Value-times[i-1] < times[i]-change.Value; isNearerBefore {
			i--
		}
		h.Stops[i].Notes = append(h.Stops[i].Notes, OneLine(change.Label))
	}
	return h
}

// moment writes a time, with its seconds if the scale is short enough for those to matter.
func (a Axis) moment(at float64, s scale) string {
	if s.high-s.low < (6 * time.Hour).Seconds() {
		return a.time(at).Format(time.DateTime)
	}
	return a.time(at).Format(TimeLayout)
}

func (h HeatMap) hover(x scale, b box) hover {
	all := hover{Box: b.sides(), Period: []float64{x.low, x.high}}
	for i, end := range h.Edges[1:] {
		middle := (At(h.Edges[i]) + At(end)) / 2
		all.Stops = append(all.Stops, stop{X: x.place(middle, b.left, b.right), Title: h.axis().moment(middle, x)})
	}
	for _, row := range h.Rows {
		shown := hoverRow{Name: OneLine(row.Label)}
		if len(h.Rows) <= mostValuedRows {
			shown.Percentages = percentages(row.Values)
		}
		all.Rows = append(all.Rows, shown)
	}
	return all
}

func percentages(ratios []*float64) []byte {
	all := make([]byte, len(ratios))
	for i, ratio := range ratios {
		if all[i] = notMeasured; ratio != nil {
			all[i] = byte(math.Round(min(max(*ratio, 0), 1) * 100))
		}
	}
	return all
}
