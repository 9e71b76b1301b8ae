package analyzer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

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

func (r *Result) lookUpSections() (sections []report.Section) {
	if len(r.Incidents) > pageIncidents {
		sections = append(sections, report.Section{Title: "Every incident", Blocks: []report.Block{r.incidentTable(r.Incidents)}})
	}
	if sections = append(sections, r.replicasSection()); len(r.GPUs) > 0 {
		sections = append(sections, r.gpusSection())
	}
	sections = append(sections, r.sourceSection())
	for i := range sections {
		sections[i].Detail, sections[i].Folded = true, true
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

func (s *Scope) objectiveBlocks() []report.Block {
	table := report.Table{Columns: []report.Column{
		{Title: "Objective"}, {Title: "Target", Numeric: true}, {Title: "Measured", Numeric: true},
		{Title: "Achieved", Numeric: true}, {Title: "Budget used", Numeric: true}, {Title: "Verdict"},
	}}
	var reasons []string
	names := map[string][]string{}
	for _, o := range s.Objectives {
		row := report.Cells(o.Name(), report.Target(o.Objective), "", "", "")
		if o.Value != nil {
			row[2].Text = report.Against(*o.Value, o.Target, o.Figure.Unit)
		}
		if o.Achievement != nil {
			row[3].Text = report.Against(o.Achievement.Scaled(0.01), 1, catalog.Ratio)
		}
		if o.BudgetUsed != nil {
			row[4].Text = report.Bounded(*o.BudgetUsed, catalog.Ratio)
		}
		verdict := report.Verdict(o.Verdict)
		if o.Narrow && o.Value.IsExact() {
			verdict.Text += ", by under 10%"
		} else if o.Narrow {
			verdict.Text += ", maybe by under 10%"
		}
		table.Rows = append(table.Rows, append(row, verdict))
		if o.Reason != "" {
			if names[o.Reason] == nil {
				reasons = append(reasons, o.Reason)
			}
			names[o.Reason] = append(names[o.Reason], o.Name())
		}
	}
	var blocks []report.Block
	if len(table.Rows) > 0 {
		blocks = append(blocks, table)
	}
	var notes report.Notes
	for _, reason := range reasons {
		notes = append(notes, strings.Join(names[reason], ", ")+": "+reason+".")
	}
	if len(notes) > 0 {
		blocks = append(blocks, notes)
	}
	return blocks
}

func (r *Result) modelBlocks() []report.Block {
	if len(r.Models) < 2 {
		return nil
	}
	table := report.Table{Columns: []report.Column{
		{Title: "Model"}, {Title: "Score", Numeric: true}, {Title: "Coverage", Numeric: true}, {Title: "State"}, {Title: "Missed"}, {Title: "Not judged"},
	}}
	for _, m := range r.Models {
		var missed, open []string
		for _, o := range m.Objectives {
			if o.Verdict == slo.Missed {
				missed = append(missed, o.Name())
			} else if o.Verdict != slo.Met {
				open = append(open, o.Name())
			}
		}
		row := report.Cells(m.title(), "", percent(m.Coverage), string(m.State), strings.Join(missed, ", "), strings.Join(open, ", "))
		if m.Score != nil {
			row[1].Text = fmt.Sprintf("%.0f%%", *m.Score)
		}
		row[4].Tone, row[5].Tone = report.Bad, report.Unsure
		table.Rows = append(table.Rows, row)
	}
	return []report.Block{table}
}

// A phrase words one figure: text has a %s for its value.
type phrase struct {
	text   string
	figure catalog.Figure
}

// say joins the phrases whose figures were measured.
func (s *Scope) say(phrases ...phrase) string {
	var parts []string
	for _, p := range phrases {
		if value, ok := s.Figures[p.figure.Name]; ok {
			parts = append(parts, fmt.Sprintf(p.text, report.Bounded(value, p.figure.Unit)))
		}
	}
	return strings.Join(parts, ", ")
}

// measured returns one block of the facts that have a value, if any has.
func measured(groups ...report.Facts) []report.Block {
	facts := slices.DeleteFunc(slices.Concat(groups...), func(f report.Fact) bool { return f.Value == "" })
	if len(facts) == 0 {
		return nil
	}
	return []report.Block{facts}
}

func (s *Scope) trafficFacts(span Range) report.Facts {
	window := " over " + seconds(span.PeakWindowSeconds)
	return report.Facts{
		{Label: "Output", Value: s.say(phrase{"%s tokens", catalog.OutputTokens.Total()}, phrase{"mean %s", catalog.OutputTokens.Rate()},
			phrase{"peak %s", catalog.PeakThroughput}, phrase{"low %s" + window, catalog.LowThroughput})},
		{Label: "With prompts", Value: s.say(phrase{"%s prompt tokens", catalog.PromptTokens.Total()}, phrase{"mean %s", catalog.TotalThroughput},
			phrase{"peak %s", catalog.PeakTotalThroughput}, phrase{"low %s", catalog.LowTotalThroughput})},
		{Label: "Requests", Value: s.say(phrase{"%s finished", catalog.Requests.Total()}, phrase{"%s", catalog.Requests.Rate()}, phrase{"%s failed", catalog.RequestErrorRatio},
			phrase{"%s abandoned", catalog.RequestAbandonedRatio}, phrase{"%s running", catalog.RunningRequests.Mean()}, phrase{"%s waiting on average", catalog.WaitingRequests.Mean()})},
		{Label: "Tap", Value: s.Tap.String()},
	}
}

func (s *Scope) cacheFacts() report.Facts {
	return report.Facts{
		{Label: "Cache hits", Value: s.say(phrase{"%s of prompt tokens", catalog.CacheHitRatio}, phrase{"GPU %s", catalog.GPUCacheHitRatio}, phrase{"external %s", catalog.ExternalCacheHits})},
		{Label: "LMCache", Value: s.say(phrase{"%s of its lookups hit", catalog.LMCacheOwnHitRatio}, phrase{"%s evictions", catalog.LMCacheEvictions.Total()})},
		{Label: "KV cache", Value: s.say(phrase{"%s in use", catalog.KVUsage.Mean()}, phrase{"%s at most", catalog.KVUsage.Max()}, phrase{"%s preemptions", catalog.Preemptions.Total()})},
	}
}

func (s *Scope) gpuFacts() report.Facts {
	text := s.say(phrase{"%s busy", catalog.GPUUtilization.Mean()}, phrase{"%s of memory", catalog.GPUMemoryUtilization}, phrase{"%s each", catalog.GPUPower.Mean()})
	if s.GPUsFleetWide && text != "" {
		text += " (fleet-wide: no mapping says which GPUs are these engines')"
	}
	return report.Facts{{Label: "GPUs", Value: text}}
}

func (s *Scope) latencyBlocks() (blocks []report.Block) {
	table := report.Table{Columns: []report.Column{{Title: "Latency"}, {Title: "mean", Numeric: true}}}
	for _, p := range catalog.Percentiles {
		table.Columns = append(table.Columns, report.Column{Title: fmt.Sprintf("p%g", p), Numeric: true})
	}
	for _, signal := range latencies {
		row := report.Cells(signal.Title, s.say(phrase{"%s", signal.Mean()}))
		for _, p := range catalog.Percentiles {
			row = append(row, report.Text{Text: s.say(phrase{"%s", signal.Percentile(p)})})
		}
		if row[2].Text != "" {
			table.Rows = append(table.Rows, row)
		}
	}
	if len(table.Rows) > 0 {
		blocks = append(blocks, table)
	}
	return blocks
}

func (r *Result) replicasSection() report.Section {
	table := report.Table{Columns: []report.Column{
		{Title: "Replica"}, {Title: "Model"}, {Title: "Engine"}, {Title: "Scraped", Numeric: true}, {Title: "Down", Numeric: true},
		{Title: "Restarts", Numeric: true}, {Title: "Output tokens", Numeric: true}, {Title: "Settings"},
	}}
	for _, m := range r.Models {
		for _, replica := range m.Replicas {
			var settings []string
			for _, name := range slices.Sorted(maps.Keys(replica.Settings)) {
				settings = append(settings, fmt.Sprintf("%s=%s", name, replica.Settings[name]))
			}
			tokens := ""
			if replica.OutputTokens != nil {
				tokens = report.Number(*replica.OutputTokens)
			}
			table.Rows = append(table.Rows, report.Cells(
				cmp.Or(string(replica.Labels[model.InstanceLabel]), replica.Labels.String()), m.Name, string(replica.Engine),
				percent(replica.Coverage), seconds(replica.DownSeconds), report.Number(float64(replica.Restarts)), tokens, strings.Join(settings, " ")))
		}
	}
	return report.Section{Title: "Every replica", Blocks: []report.Block{table}}
}

func (r *Result) gpusSection() report.Section {
	table := report.Table{Columns: []report.Column{{Title: "Host"}, {Title: "GPU"}, {Title: "Type"}}}
	for _, f := range gpuFigures {
		table.Columns = append(table.Columns, report.Column{Title: f.Title, Numeric: true})
	}
	for _, gpu := range r.GPUs {
		row := report.Cells(gpu.Host, cmp.Or(gpu.Index, gpu.UUID), gpu.Name)
		for _, f := range gpuFigures {
			row = append(row, report.Text{Text: (&Scope{Figures: gpu.Figures}).say(phrase{"%s", f})})
		}
		table.Rows = append(table.Rows, row)
	}
	return report.Section{Title: "Every GPU", Blocks: []report.Block{table}}
}

func (r *Result) sourceSection() report.Section {
	facts := report.Facts{
		{Label: "Prometheus", Value: r.Source.Prometheus},
		{Label: "Selector", Value: cmp.Or(r.Source.Selector, "none")},
		{Label: "Objectives", Value: cmp.Or(r.Source.Config, "the defaults")},
	}
	if r.Source.Recorded {
		facts = append(facts, report.Fact{Label: "Read from", Value: "recording rules, checked against the engines' own token counters"})
	}
	if reason, missing := r.Missing[catalog.LMCacheOwnHitRatio.Name]; missing {
		facts = append(facts, report.Fact{Label: "LMCache", Value: string(reason)})
	}
	facts = append(facts, report.Fact{
		Label: "Charts", Value: "times are UTC, and a point stands for " + seconds(r.Range.StepSeconds) + "; a gap has no samples",
	})
	if r.Tap == nil || len(r.Tap.UsedFor) == 0 {
		facts = append(facts, report.Fact{Label: "Not seen without the tap", Value: "clients that gave up, and streams that failed after their headers"})
	}
	return report.Section{Title: "About this report", Blocks: []report.Block{facts}}
}
