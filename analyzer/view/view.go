// Package view lays out a report for people. It computes nothing.
package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// A Report is a result that can be written in every format. Its JSON is the result's.
type Report struct {
	*analyzer.Result
	// Zone is that in which times are written, or nil for UTC.
	Zone *time.Location `json:"-"`
	// Site, unless nil, gives the report its links.
	Site Site `json:"-"`
	// IsLive says that the range ends now.
	IsLive bool `json:"-"`
}

func (r Report) time(t time.Time) string {
	return t.In(cmp.Or(r.Zone, time.UTC)).Format(report.TimeLayout)
}

func (r Report) zoneName() string { return cmp.Or(r.Zone, time.UTC).String() }

// A scope lays out one deployment, or the total.
type scope struct{ *analyzer.Scope }

func (r Report) total() scope { return scope{&r.Scope} }

// Write writes r in one format.
func (r Report) Write(w io.Writer, format report.Format) error { return report.Write(w, format, r) }

// Save writes the report's files into dir and returns their paths.
func (r Report) Save(dir string) ([]string, error) { return report.Save(dir, "performance_report", r) }

// start returns a document with the warnings that hold for every view of r.
func (r Report) start(title string, headline report.Text) report.Document {
	d := report.Document{Title: title, Headline: headline, Subtitle: r.subtitle()}
	if r.Simulated {
		d.Title += " (simulated data)"
		d.Warnings = append(d.Warnings, "Simulated data: these figures describe no real server.")
	}
	d.Warnings = slices.Concat(d.Warnings, r.total().gaps(), r.Warnings)
	return d
}

// Document lays out r for people.
func (r Report) Document() report.Document {
	d := r.start("Performance report", r.headline())
	d.Sections = slices.Concat(r.comparisonSections(), r.troubleSections(), r.figureSections(), r.modelSections(), r.lookUpSections())
	d.Contents = true
	return d
}

// troubleSections say what went wrong.
func (r Report) troubleSections() []report.Section {
	return []report.Section{
		{Blocks: []report.Block{report.Brief{r.reportLinks()}}},
		{Detail: true, Blocks: []report.Block{r.stats()}},
		{Title: "Findings", Blocks: r.findingBlocks()},
		{Title: "Incidents", Blocks: r.incidentBlocks(r.timeline(r.charted(), r.Incidents))},
		{Title: "What changed", Blocks: r.changeBlocks()},
	}
}

// figureSections give what was measured.
func (r Report) figureSections() []report.Section {
	t := r.timeline(r.charted(), r.Incidents)
	return []report.Section{
		{Title: r.objectivesTitle(), Blocks: slices.Concat(r.total().objectiveBlocks(), r.total().objectiveBars())},
		{Title: "Deployments", Blocks: r.modelBlocks()},
		{Blocks: []report.Block{report.Brief(slices.Concat(
			measured(r.total().trafficFacts(r.Range), r.total().cacheFacts(), r.total().gpuFacts(), r.briefHeadroom(), r.total().costFacts()), r.total().latencyBlocks()))}},
		{Title: "Traffic", Detail: true, Blocks: slices.Concat(t.traffic(), measured(r.total().trafficFacts(r.Range)))},
		{Title: "Latency", Detail: true, Blocks: slices.Concat(t.latencies(), r.total().latencyBlocks())},
		{Title: "Cache", Detail: true, Blocks: slices.Concat(t.cache(), measured(r.total().cacheFacts()))},
		{Title: "GPUs", Detail: true, Blocks: slices.Concat(t.gpus(r.GPUs), measured(r.total().gpuFacts()))},
		{Title: "Headroom", Detail: true, Blocks: r.headroomBlocks()},
		{Title: "Energy and cost", Detail: true, Blocks: r.total().costBlocks()},
		{Title: "Going well", Detail: true, Blocks: r.goodBlocks()},
	}
}

// of returns the report on one of r's deployments.
func (r Report) of(m *analyzer.Model) Report {
	r.Result = r.Of(m)
	return r
}

// charted is the total, without the targets of one deployment among several.
func (r Report) charted() scope {
	total := r.Scope
	if len(r.Models) > 1 {
		total.Objectives = nil
	}
	return scope{&total}
}

func (r Report) objectivesTitle() string {
	if len(r.Models) > 1 {
		return "Objectives of " + r.Worst.String()
	}
	return "Objectives"
}

// modelSections gives each of several deployments a small report of its own.
func (r Report) modelSections() (sections []report.Section) {
	if len(r.Models) < 2 {
		return nil
	}
	for _, m := range r.Models {
		s := scope{&m.Scope}
		own := r.of(&m)
		t := own.timeline(s, own.Incidents)
		sections = append(sections, report.Section{Title: "Deployment " + title(m), Detail: true, Folded: true, Blocks: slices.Concat(
			[]report.Block{report.Notes(append([]string{s.verdict().Text}, s.gaps()...))}, s.objectiveBlocks(), t.throughput(), t.latency(catalog.TTFT),
			measured(s.trafficFacts(r.Range), s.cacheFacts(), s.gpuFacts(), s.costFacts()), s.latencyBlocks())})
	}
	return sections
}

// stats picks the first figures that were measured, in the tone of their verdicts.
func (r Report) stats() (stats report.Stats) {
	const most = 5
	for _, f := range []figure.Figure{
		figure.Availability, figure.Throughput, figure.Percentile(catalog.TTFT, 95), figure.ErrorRatio, figure.CacheHitRatio,
		figure.Mean(catalog.GPUUtilization), figure.Percentile(catalog.ITL, 95), figure.Rate(catalog.Requests),
	} {
		value, ok := r.Figures[f.Name]
		if !ok || len(stats) == most {
			continue
		}
		stat := report.Stat{Label: f.Title, Value: report.Text{Text: report.Bounded(value, f.Unit)}}
		for _, o := range r.charted().Objectives {
			if verdict := report.Verdict(o.Verdict); o.Figure == f {
				stat.Value = report.Text{Text: report.Against(value, o.Target, f.Unit), Tone: verdict.Tone}
				stat.Note = report.Target(o.Objective) + ": " + verdict.Text
			}
		}
		stats = append(stats, stat)
	}
	return stats
}

func title(m analyzer.Model) string {
	id := m.ID()
	if id.Model == "" && len(m.Replicas) > 0 {
		id.Model = fmt.Sprintf("(unnamed, on %s)", m.Replicas[0].Engine)
	}
	return id.String()
}

func percent(ratio float64) string { return report.Quantity(ratio, catalog.Ratio) }

func seconds(s float64) string { return report.Duration(time.Duration(s * float64(time.Second))) }

func (r Report) subtitle() string {
	what, replicas := report.Plural(len(r.Models), "deployment"), 0
	if len(r.Models) == 1 {
		what = title(r.Models[0])
	}
	for _, m := range r.Models {
		replicas += currentReplicas(m)
	}
	if what += ", " + report.Plural(replicas, "replica"); len(r.GPUs) > 0 {
		what += ", " + report.Plural(len(r.GPUs), "GPU")
	}
	return fmt.Sprintf("%s. %s to %s %s (%s).", what, r.time(r.Range.Start), r.time(r.Range.End), r.zoneName(), report.Duration(r.Range.End.Sub(r.Range.Start)))
}

// gaps tells idle, down and not measured apart.
func (s scope) gaps() (notes []string) {
	if s.State == analyzer.Idle {
		notes = append(notes, "Idle: the engines were up and got no requests.")
	}
	if s.DownSeconds >= 1 {
		notes = append(notes, fmt.Sprintf("Down for %s: it was meant to serve and had no replica that could. Rates include that time.", seconds(s.DownSeconds)))
	}
	if s.OffSeconds >= 1 {
		notes = append(notes, fmt.Sprintf("Scaled to zero, or starting after that, for %s. That is no fault.", seconds(s.OffSeconds)))
	}
	const worthMentioning = 0.01
	if s.UnmeasuredSeconds >= 1 && s.UnmeasuredSeconds/(s.UnmeasuredSeconds+s.DownSeconds+s.OffSeconds)*(1-s.Coverage) > worthMentioning {
		notes = append(notes, fmt.Sprintf("Not measured for %s. Figures and verdicts hold for the rest of the range.", seconds(s.UnmeasuredSeconds)))
	}
	return notes
}
