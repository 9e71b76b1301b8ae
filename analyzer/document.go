package analyzer

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// Document lays out r for people.
func (r *Result) Document() report.Document {
	d := report.Document{Title: "Performance report", Headline: r.headline(), Subtitle: r.subtitle()}
	if r.Simulated {
		d.Title += " (simulated data)"
		d.Warnings = append(d.Warnings, "Simulated data: these figures describe no real server.")
	}
	d.Warnings = slices.Concat(d.Warnings, r.gaps(), r.Warnings)
	t := r.timeline(&r.Scope, r.Incidents)
	d.Sections = []report.Section{
		{Detail: true, Blocks: []report.Block{r.stats()}},
		{Title: "Findings", Blocks: r.findingBlocks()},
		{Title: "Incidents", Blocks: r.incidentBlocks(t)},
		{Title: "Objectives", Blocks: slices.Concat(r.objectiveBlocks(), r.objectiveBars())},
		{Title: "Models", Blocks: r.modelBlocks()},
		{Blocks: []report.Block{report.Brief(slices.Concat(
			measured(r.trafficFacts(r.Range), r.cacheFacts(), r.gpuFacts(), r.briefHeadroom(), r.costFacts()), r.latencyBlocks()))}},
		{Title: "Traffic", Detail: true, Blocks: slices.Concat(t.traffic(), measured(r.trafficFacts(r.Range)))},
		{Title: "Latency", Detail: true, Blocks: slices.Concat(t.latencies(), r.latencyBlocks())},
		{Title: "Cache", Detail: true, Blocks: slices.Concat(t.cache(), measured(r.cacheFacts()))},
		{Title: "GPUs", Detail: true, Blocks: slices.Concat(t.gpus(r.GPUs), measured(r.gpuFacts()))},
		{Title: "Headroom", Detail: true, Blocks: r.headroomBlocks()},
		{Title: "Energy and cost", Detail: true, Blocks: r.costBlocks()},
		{Title: "Going well", Detail: true, Blocks: r.goodBlocks()},
	}
	d.Sections = slices.Concat(d.Sections, r.comparisonSections(), r.modelSections(), r.lookUpSections())
	return d
}

// modelSections gives each of several models a small report of its own.
func (r *Result) modelSections() (sections []report.Section) {
	if len(r.Models) < 2 {
		return nil
	}
	for _, m := range r.Models {
		t := r.timeline(&m.Scope, slices.DeleteFunc(slices.Clone(r.Incidents), func(in Incident) bool { return in.Model != m.Name }))
		sections = append(sections, report.Section{Title: "Model " + m.title(), Detail: true, Folded: true, Blocks: slices.Concat(
			[]report.Block{report.Notes(append([]string{m.headline().Text}, m.gaps()...))}, m.objectiveBlocks(), t.throughput(), t.latency(catalog.TTFT),
			measured(m.trafficFacts(r.Range), m.cacheFacts(), m.gpuFacts(), m.costFacts()), m.latencyBlocks())})
	}
	return sections
}

// stats picks the first figures that were measured, in the tone of their verdicts.
func (r *Result) stats() (stats report.Stats) {
	const most = 5
	for _, f := range []catalog.Figure{
		catalog.OutputTokens.Rate(), catalog.TTFT.Percentile(95), catalog.RequestErrorRatio, catalog.CacheHitRatio,
		catalog.GPUUtilization.Mean(), catalog.ITL.Percentile(95), catalog.Requests.Rate(),
	} {
		value, ok := r.Figures[f.Name]
		if !ok || len(stats) == most {
			continue
		}
		stat := report.Stat{Label: f.Title, Value: report.Text{Text: report.Bounded(value, f.Unit)}}
		for _, o := range r.Objectives {
			if verdict := report.Verdict(o.Verdict); o.Figure == f {
				stat.Value = report.Text{Text: report.Against(value, o.Target, f.Unit), Tone: verdict.Tone}
				stat.Note = report.Target(o.Objective) + ": " + verdict.Text
			}
		}
		stats = append(stats, stat)
	}
	return stats
}

func (m Model) title() string {
	if m.Name == "" {
		return fmt.Sprintf("(unnamed, on %s)", m.Replicas[0].Engine)
	}
	return m.Name
}

func percent(ratio float64) string { return report.Quantity(ratio, catalog.Ratio) }

func seconds(s float64) string { return report.Duration(time.Duration(s * float64(time.Second))) }

func (s *Scope) headline() report.Text {
	coverage := "Coverage " + percent(s.Coverage) + "."
	if s.Score == nil {
		return report.Text{Text: "No objectives are configured. " + coverage}
	}
	met, missed := count(s.Objectives, slo.Met), count(s.Objectives, slo.Missed)
	text, tone := fmt.Sprintf("Score %.0f%%: %d of %s met", *s.Score, met, report.Plural(len(s.Objectives), "objective")), report.Good
	if missed > 0 {
		text, tone = text+fmt.Sprintf(", %d missed", missed), report.Bad
	}
	if open := len(s.Objectives) - met - missed; open > 0 {
		if text += fmt.Sprintf(", %d not judged", open); missed == 0 {
			tone = report.Unsure
		}
	}
	return report.Text{Text: text + ". " + coverage, Tone: tone}
}

func (r *Result) subtitle() string {
	what, replicas := report.Plural(len(r.Models), "model"), 0
	if len(r.Models) == 1 {
		what = r.Models[0].title()
	}
	for _, m := range r.Models {
		for _, replica := range m.Replicas {
			if replica.current {
				replicas++
			}
		}
	}
	if what += ", " + report.Plural(replicas, "replica"); len(r.GPUs) > 0 {
		what += ", " + report.Plural(len(r.GPUs), "GPU")
	}
	return fmt.Sprintf("%s. %s to %s UTC (%s).", what, report.Time(r.Range.Start), report.Time(r.Range.End), report.Duration(r.Range.End.Sub(r.Range.Start)))
}

// gaps tells idle, down and not measured apart.
func (s *Scope) gaps() (notes []string) {
	if s.State == Idle {
		notes = append(notes, "Idle: the engines were up and got no requests.")
	}
	if s.DownSeconds >= 1 {
		notes = append(notes, fmt.Sprintf("Down for %s: scrapes failed and no replica served. Rates include that time.", seconds(s.DownSeconds)))
	}
	const worthMentioning = 0.01
	if s.UnmeasuredSeconds >= 1 && s.UnmeasuredSeconds/(s.UnmeasuredSeconds+s.DownSeconds)*(1-s.Coverage) > worthMentioning {
		notes = append(notes, fmt.Sprintf("Not measured for %s. Figures and verdicts hold for the rest of the range.", seconds(s.UnmeasuredSeconds)))
	}
	return notes
}
