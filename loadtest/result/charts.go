package result

import (
	"cmp"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// offFrontColour is the last of a chart's colours. A chart with as many setups leaves out the runs that are off their front.
const offFrontColour = 8

// coloursOf gives each setup one colour for all charts: the first that no setup beside it in any chart has.
func coloursOf(all []*comparison) map[string]int {
	colours := map[string]int{}
	for _, c := range all {
		for _, setup := range c.setups.keys {
			isTaken := func(colour int) bool {
				return slices.ContainsFunc(all, func(c *comparison) bool {
					return c.setups.members[setup] != nil && slices.ContainsFunc(c.setups.keys, func(other string) bool { return colours[other] == colour })
				})
			}
			for colour := 1; colours[setup] == 0; colour++ {
				if !isTaken(colour) {
					colours[setup] = colour
				}
			}
		}
	}
	return colours
}

func (c *comparison) title() string {
	s := c.first.Scenario
	title := strings.TrimSpace(shortModel(s.family()) + " " + s.Engine.Precision)
	if lengths := s.lengths(); lengths != "" {
		title = strings.TrimPrefix(title+", "+lengths, ", ")
	}
	if cmp.Or(s.Workload, Synthetic) != Synthetic {
		title += ", " + s.Workload
	}
	return cmp.Or(title, "Pareto front")
}

func (rep *Report) frontCharts(colours map[string]int) (blocks []report.Block) {
	leftOut := len(rep.Runs)
	for _, c := range rep.comparisons {
		blocks, leftOut = append(blocks, c.frontPlot(colours)), leftOut-c.count
	}
	if len(blocks) > 0 && leftOut > 0 {
		blocks = append(blocks, report.Detail{report.Notes{
			"Not in a chart: " + report.Plural(leftOut, "run") + " that lack a speed or a throughput, or that no other run shares a workload with.",
		}})
	}
	return blocks
}

func (c *comparison) frontPlot(colours map[string]int) report.Plot {
	p := report.Plot{
		Title: c.title(),
		Note:  "A line joins the runs that no other of their setup beats on both axes.",
		X:     report.Axis{Title: "Tokens a second for each user", Unit: catalog.Count},
		Y:     report.Axis{Title: "Total tokens a second per GPU", Unit: catalog.Count},
	}
	if c.first.PerGPU.Total == nil {
		p.Y.Title = "Total tokens a second"
	}
	beaten, hasSpareColour := report.Series{Name: "Off the front", Style: report.Dots, Colour: offFrontColour}, true
	for _, name := range c.setups.keys {
		front := report.Series{Name: name, Style: report.Curve, Colour: colours[name]}
		for _, at := range c.setups.members[name] {
			dot := report.Point{X: at.perUser, Y: new(figure.Exactly(at.throughput)), Name: at.run.Name}
			if len(c.setups.keys) <= 2 {
				dot.Label = at.run.Scenario.load()
			}
			if at.onFront {
				front.Points = append(front.Points, dot)
			} else {
				beaten.Points = append(beaten.Points, dot)
			}
		}
		p.Series, hasSpareColour = append(p.Series, front), hasSpareColour && front.Colour < offFrontColour
	}
	switch {
	case len(beaten.Points) == 0:
	case hasSpareColour:
		p.Series = append(p.Series, beaten)
	default:
		p.Note += " Off their fronts, and not shown: " + report.Plural(len(beaten.Points), "run") + "."
	}
	return p
}

// latencyCharts has a chart for each workload and each latency objective that its runs have figures for.
func (rep *Report) latencyCharts(colours map[string]int) (blocks []report.Block) {
	for _, c := range rep.comparisons {
		for _, o := range rep.judged(c.first).objectives {
			if p := c.latencyPlot(o, colours); o.Figure.IsLatency() && len(p.Series) > 0 {
				blocks = append(blocks, p)
			}
		}
	}
	return blocks
}

// latencyPlot places the runs by the rate that they reached, which closed and open loops both have.
func (c *comparison) latencyPlot(o slo.Objective, colours map[string]int) report.Plot {
	p := report.Plot{
		Title: o.Figure.Title + ": " + c.title(), Targets: []report.Mark{{Label: report.Target(o), Value: o.Target}},
		X: c.frontPlot(colours).Y, Y: report.Axis{Title: o.Figure.Title, Unit: o.Figure.Unit, Log: true},
	}
	var leftOut int
	for _, name := range c.setups.keys {
		series := report.Series{Name: name, Style: report.Dots, Colour: colours[name]}
		for _, at := range c.setups.members[name] {
			latency, isKnown := at.run.Figure(o.Figure)
			if !isKnown {
				leftOut++
				continue
			}
			dot := report.Point{X: at.throughput, Y: &latency, Name: at.run.Name}
			if len(c.setups.keys) <= 2 {
				dot.Label = at.run.Scenario.load()
			}
			series.Points = append(series.Points, dot)
		}
		if len(series.Points) > 0 {
			p.Series = append(p.Series, series)
		}
	}
	if leftOut > 0 {
		p.Note = "Without this figure, and not shown: " + report.Plural(leftOut, "run") + "."
	}
	return p
}
