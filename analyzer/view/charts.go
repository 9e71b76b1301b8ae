package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// objectiveBars draws achievements and budgets, each with 100% in the middle.
func (s scope) objectiveBars() (blocks []report.Block) {
	achieved := report.Bars{Title: "Actual against target", Target: &report.Mark{Label: "Target", Value: 1}, Limit: 2, Note: "Longer is better. A pale stretch lies between the bounds."}
	used := report.Bars{Title: "Error budget used", Target: &report.Mark{Label: "Whole budget", Value: 1}, Limit: 2, Note: "Slow or failed events, as a share of those that the objective allows."}
	for _, o := range s.Objectives {
		bar := report.Bar{Label: o.Figure.Title, Text: report.Verdict(o.Verdict)}
		if o.Achievement != nil {
			bar.Value = new(o.Achievement.Scaled(0.01))
		}
		if o.Value != nil {
			bar.Text.Text = report.Against(*o.Value, o.Target, o.Figure.Unit)
			if bar.Value == nil && o.Verdict == slo.Met {
				bar.Value = new(figure.Exactly(achieved.Limit)) // It is 0 under an upper limit.
			}
		}
		achieved.Bars = append(achieved.Bars, bar)
		if o.BudgetUsed != nil {
			bar.Value, bar.Text.Text = o.BudgetUsed, report.Bounded(*o.BudgetUsed, catalog.Ratio)
			used.Bars = append(used.Bars, bar)
		}
	}
	for _, bars := range []report.Bars{achieved, used} {
		if len(bars.Bars) > 0 {
			blocks = append(blocks, bars)
		}
	}
	return blocks
}

// A timeline draws one scope's series. Each method returns only the charts for
// which something was measured.
type timeline struct {
	scope
	edges     []time.Time
	zone      *time.Location
	incidents []report.Span
	changes   []report.Mark
}

func (r Report) timeline(s scope, incidents []analyzer.Incident) timeline {
	t := timeline{scope: s, edges: append([]time.Time{r.Range.Start}, r.Range.Times...), zone: r.Zone}
	for _, c := range r.chiefChanges(pageChanges) {
		t.changes = append(t.changes, report.Mark{Label: r.time(c.Time) + " " + r.about(c.ID, whatChanged(c)), Value: report.At(c.Time)})
	}
	for _, in := range incidents {
		t.incidents = append(t.incidents, report.Span{Label: "Incident", From: report.At(in.Start), To: report.At(in.End)})
	}
	return t
}

// A trace is a figure as one series of a chart.
type trace struct {
	name   string
	figure figure.Figure
	style  report.Style
}

// overTime gives p its axes, and marks the incidents and changes.
func (t timeline) overTime(p report.Plot, unit catalog.Unit) report.Plot {
	p.X, p.Y.Unit, p.Spans, p.Changes = report.Axis{Time: true, Zone: t.zone}, unit, t.incidents, t.changes
	return p
}

// points puts each value in the middle of its step. A gap at each end stretches the axis over the whole range.
func (t timeline) points(f figure.Figure, values []*figure.Estimate) []report.Point {
	points := []report.Point{{X: report.At(t.edges[0])}}
	for i, value := range values {
		if isRate := f.Stat == figure.StatRate || f.Stat == figure.StatTotalRate; isRate && t.isRagged(i) {
			value = nil
		}
		points = append(points, report.Point{X: (report.At(t.edges[i]) + report.At(t.edges[i+1])) / 2, Y: value})
	}
	return append(points, report.Point{X: report.At(t.edges[len(values)])})
}

// isRagged reports whether a step is a short odd one at an end of the range. It can hold a scrape more or less
// than its length does, which would draw a rate as rising or collapsing just now.
func (t timeline) isRagged(step int) bool {
	const fewSteps, short = 8, 2 * time.Minute
	length := t.edges[step+1].Sub(t.edges[step])
	return len(t.edges) > fewSteps && length < short && length != t.edges[2].Sub(t.edges[1])
}

func isMeasured(values []*figure.Estimate) bool {
	return slices.ContainsFunc(values, func(e *figure.Estimate) bool { return e != nil })
}

func (t timeline) plot(p report.Plot, traces ...trace) []report.Block {
	p = t.overTime(p, traces[0].figure.Unit)
	for _, trace := range traces {
		values := t.Series[trace.figure.Name]
		if !isMeasured(values) {
			continue
		}
		p.Series = append(p.Series, report.Series{Name: trace.name, Style: trace.style, Points: t.points(trace.figure, values)})
		for _, o := range t.Objectives {
			if o.Figure == trace.figure {
				p.Targets = append(p.Targets, report.Mark{Label: cmp.Or(trace.name, "Target") + " " + report.Target(o.Objective), Value: o.Target})
			}
		}
	}
	if len(p.Series) == 0 {
		return nil
	}
	return []report.Block{p}
}

func (t timeline) throughput() []report.Block {
	return t.plot(report.Plot{Title: "Output tokens per second"}, trace{figure: figure.Rate(catalog.OutputTokens)})
}

func (t timeline) traffic() []report.Block {
	return slices.Concat(t.throughput(),
		t.plot(report.Plot{Title: "Prompt and output tokens per second"}, trace{figure: figure.TotalThroughput}),
		t.queue(), t.failures())
}

func (t timeline) queue() []report.Block {
	return t.plot(report.Plot{Title: "Requests in the engines"},
		trace{"Running", figure.Mean(catalog.RunningRequests), report.Stacked}, trace{"Waiting", figure.Mean(catalog.WaitingRequests), report.Stacked})
}

func (t timeline) failures() []report.Block {
	return t.plot(report.Plot{Title: "Failed requests"}, trace{figure: figure.ErrorRatio})
}

// symptom draws what an incident harmed most, beside the load.
func (t timeline) symptom(in analyzer.Incident) []report.Block {
	switch worst := costliest(in); {
	case worst.BudgetSpent == nil || worst.Figure == figure.Availability:
		return slices.Concat(t.throughput(), t.queue())
	case worst.Figure == figure.ErrorRatio:
		return slices.Concat(t.failures(), t.queue())
	default:
		return slices.Concat(t.latency(worst.Figure.Signal), t.queue())
	}
}

func (t timeline) latencies() []report.Block {
	blocks := slices.Concat(t.latency(catalog.TTFT), t.latency(catalog.ITL), t.latency(catalog.E2E), t.latency(catalog.QueueTime))
	if len(blocks) > 0 {
		blocks = append(blocks, report.Notes{"A histogram proves only the bucket that holds a percentile, so percentiles are bands and ranges. Means are exact."})
	}
	return blocks
}

// latency follows the mean, and the percentiles that are judged or else p95.
func (t timeline) latency(signal *catalog.Signal) []report.Block {
	var traces []trace
	for _, o := range t.Objectives {
		if o.Figure.Signal == signal && o.Figure.Stat == figure.StatQuantile {
			traces = append(traces, trace{name: fmt.Sprintf("p%g", o.Figure.Percent()), figure: o.Figure})
		}
	}
	if traces == nil {
		traces = []trace{{name: "p95", figure: figure.Percentile(signal, 95)}}
	}
	// A mean queue of microseconds would stretch a logarithmic axis over nothing of use.
	y := report.Axis{Log: signal != catalog.QueueTime}
	return t.plot(report.Plot{Title: signal.Title, Y: y}, append(traces, trace{name: "Mean", figure: figure.Mean(signal)})...)
}

func (t timeline) cache() []report.Block {
	return slices.Concat(
		t.plot(report.Plot{Title: "Prompt tokens served from each cache tier"},
			trace{"GPU", figure.GPUCacheHitRatio, report.Stacked}, trace{"External", figure.ExternalCacheHitRatio, report.Stacked}, trace{name: "All", figure: figure.CacheHitRatio}),
		t.plot(report.Plot{Title: "KV cache in use"}, trace{figure: figure.Mean(catalog.KVUsage)}))
}

func (t timeline) gpus(gpus []analyzer.GPU) []report.Block {
	blocks := t.plot(report.Plot{Title: "Mean of all GPUs"},
		trace{name: "Busy", figure: figure.Mean(catalog.GPUUtilization)}, trace{name: "Memory", figure: figure.GPUMemoryUtilization})
	return append(blocks, t.heatMap(gpus)...)
}

func (t timeline) heatMap(gpus []analyzer.GPU) (blocks []report.Block) {
	heat, sampled := report.HeatMap{Title: "Utilization of each GPU", Edges: t.edges, Zone: t.zone}, false
	for _, gpu := range gpus {
		heat.Rows = append(heat.Rows, report.HeatRow{Label: gpuName(gpu.GPUIdentity), Values: gpu.Utilization})
		sampled = sampled || slices.ContainsFunc(gpu.Utilization, func(v *float64) bool { return v != nil })
	}
	if sampled {
		heat.Note = report.Plural(len(gpus), "GPU") + ", one to a row."
		blocks = append(blocks, heat)
	}
	return blocks
}
