package report

import (
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

// A Chart is a Plot, Bars or a HeatMap. Text and Slack leave charts out. On a
// page, charts that follow one another share a row where there is space.
type Chart interface {
	Block
	caption() (title, note string)
	draw() (*canvas, error)
}

// A Plot draws series over two axes.
type Plot struct {
	Title, Note string
	X, Y        Axis
	Series      []Series
	// Targets are horizontal lines, and Spans shaded stretches of X.
	Targets []Mark
	Spans   []Span
	// Changes are vertical lines on an axis of time. A page shows their labels on hover.
	Changes []Mark
}

// An Axis says how to place and write values. It fits itself to them.
type Axis struct {
	Title string
	Unit  catalog.Unit
	// Time says that values come from At. They are written in Zone, or in UTC if that is nil.
	Time bool
	Zone *time.Location
	// Log spaces values by their logarithm. Those not above 0 lie on its lower end.
	Log bool
}

// At returns a time's place on an axis.
func At(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// Style is a way to draw a series.
type Style int

// The styles.
const (
	Line    Style = iota // Bounds widen it to a band.
	Dots                 // Bounds add a whisker.
	Curve                // A line with dots.
	Stacked              // An area on top of the stacked series before it, with which it shares every X.
)

// A Series is a list of points. All but Dots are joined in the order given.
type Series struct {
	Name   string
	Style  Style
	Points []Point
	// Colour, counted from 1, keeps a series alike in several charts. At 0 it follows from its place.
	Colour int
}

// A Point is one reading. A nil Y is a gap, which no line crosses.
type Point struct {
	X float64
	Y *figure.Estimate
	// Label is written beside a dot, if there is room.
	Label string
	// Name, if any, takes the place of Label when a page shows the point's values on hover.
	Name string
}

// A Mark is a named value.
type Mark struct {
	Label string
	Value float64
}

// A Span is a named stretch of an axis.
type Span struct {
	Label    string
	From, To float64
}

// Bars compares values of one unit, each on its own row.
type Bars struct {
	Title, Note string
	Bars        []Bar
	// Target, if any, is a line across all bars.
	Target *Mark
	// Limit, if above 0, is where longer bars are cut.
	Limit float64
}

// A Bar is solid up to its lower bound and pale up to its upper one.
type Bar struct {
	Label string
	// Value is nil if it is unknown.
	Value *figure.Estimate
	// Text is written beside the bar, which takes its tone.
	Text Text
}

// A HeatMap shows a ratio for each row over time.
type HeatMap struct {
	Title, Note string
	// Edges are the times that bound the columns: one more than a row has values.
	Edges []time.Time
	// Zone is that in which times are written, or nil for UTC.
	Zone *time.Location
	Rows []HeatRow
}

// A HeatRow has a value from 0 to 1, or nil, for each column.
type HeatRow struct {
	Label  string
	Values []*float64
}

var _ = []Chart{Plot{}, Bars{}, HeatMap{}}

func (Plot) block()    {}
func (Bars) block()    {}
func (HeatMap) block() {}

func (c Plot) caption() (title, note string)    { return c.Title, c.Note }
func (c Bars) caption() (title, note string)    { return c.Title, c.Note }
func (c HeatMap) caption() (title, note string) { return c.Title, c.Note }
