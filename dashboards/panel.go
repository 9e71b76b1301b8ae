package dashboards

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// A page is a dashboard before it is laid out.
type page struct {
	name, title, about string
	variables          []variable
	rows               []row
	// ifEmpty stands in for the rows if none has a panel left.
	ifEmpty string
	// status is the line above the rows.
	status []panel
}

func (p page) uid() string { return "gpu-booster-" + p.name }

type row struct {
	title  string
	panels []panel
}

func newRow(title string, panels ...panel) row { return row{title, panels} }

// A variable chooses values of a label among the series of a selector.
type variable struct {
	name, title, about string
	selector, label    string
}

type kind int

const (
	graphKind    kind = iota // Lines over time.
	statKind                 // Numbers for the whole range.
	badgeKind                // A small stat.
	timelineKind             // A band of states for each series.
	bucketsKind              // A heat map of a histogram.
	stripesKind              // A heat map with a row for each series.
	tableKind                // The labels of series.
	noteKind                 // Text only.
)

type panel struct {
	kind         kind
	title, about string
	unit         catalog.Unit
	series       []series
	// target is drawn across a graph.
	target *slo.Objective
}

// A series is one query. Its values are numbers, or else indexes into states.
type series struct {
	legend, expr string
	states       []state
}

type state struct{ text, color string }

// The colours of states.
const (
	good    = "green"
	bad     = "red"
	unsure  = "orange"
	neutral = "blue"
)

func line(legend, expr string) series { return series{legend: legend, expr: expr} }

func states(legend, expr string, from0 ...state) series { return series{legend, expr, from0} }

func graph(title string, unit catalog.Unit, about string, s ...series) panel {
	return panel{kind: graphKind, title: title, unit: unit, about: about, series: s}
}

func stat(title string, unit catalog.Unit, about string, s ...series) panel {
	return graph(title, unit, about, s...).as(statKind)
}

func timeline(title, about string, s series) panel {
	return graph(title, catalog.Count, about, s).as(timelineKind)
}

func note(title, text string) panel { return panel{kind: noteKind, title: title, about: text} }

func (p panel) as(k kind) panel {
	p.kind = k
	return p
}

func (p panel) against(target *slo.Objective) panel {
	p.target = target
	return p
}

// possible returns the panels that can have data, each with the series that can.
func possible(panels []panel) (kept []panel) {
	for _, p := range panels {
		p.series = slices.DeleteFunc(slices.Clone(p.series), func(s series) bool { return s.expr == "" })
		if len(p.series) > 0 || p.kind == noteKind {
			kept = append(kept, p)
		}
	}
	return kept
}

const gridWidth = 24

// A shape is a panel's height, and how many of that height share a line at most.
type shape struct{ height, perLine int }

func (k kind) shape() shape {
	switch k {
	case badgeKind:
		return shape{3, 6}
	case statKind:
		return shape{4, 4}
	case noteKind:
		return shape{3, 1}
	case tableKind:
		return shape{6, 1}
	case stripesKind:
		return shape{10, 2}
	default:
		return shape{8, 3}
	}
}

// lines splits each run of panels of one shape into lines of nearly equal length.
func lines(panels []panel) (all [][]panel) {
	for len(panels) > 0 {
		s, run := panels[0].kind.shape(), 1
		for run < len(panels) && panels[run].kind.shape() == s {
			run++
		}
		needed := (run + s.perLine - 1) / s.perLine
		n := (run + needed - 1) / needed
		all, panels = append(all, panels[:n]), panels[n:]
	}
	return all
}
