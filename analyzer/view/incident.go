package view

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/report"
)

// Incident lays out the page of a deployment's incident between two times. A closer look
// can show it in several parts, of which the worst leads, or not at all.
func (r Report) Incident(m *analyzer.Model, began, ended time.Time) report.Document {
	r = r.of(m)
	r.Incidents = slices.DeleteFunc(slices.Clone(r.Incidents), func(in analyzer.Incident) bool { return in.End.Before(began) || in.Start.After(ended) })
	t, name := r.timeline(r.total(), r.Incidents), "Incident of "+title(*m)
	if len(r.Incidents) == 0 {
		d := r.start(name, report.Text{Text: "This period shows no incident at " + r.time(began) + ".", Tone: report.Unsure})
		d.Sections = []report.Section{{Blocks: slices.Concat(t.traffic(), t.latencies())}}
		return d
	}
	in := r.worstIncidents(1)[0]
	causes, replicas := r.findingsOf(in), r.worstReplicasFirst(*m, in.Replicas)
	involved := replicas
	if len(in.Replicas) > 0 {
		involved = slices.DeleteFunc(slices.Clone(replicas), func(replica analyzer.Replica) bool { return !slices.Contains(in.Replicas, replica.Name) })
	}
	var parts []report.Block
	if len(r.Incidents) > 1 {
		parts = append(parts, r.incidentTable(r.Incidents))
	}
	d := r.start(name, r.incidentHeadline(in))
	d.Sections = slices.Concat(r.comparisonSections(), []report.Section{
		{Blocks: append([]report.Block{r.incidentStats(in)}, t.symptom(in)...)},
		{Title: "Cause", Blocks: r.causeBlocks(causes)},
		{Title: "Forecast of the fix", Blocks: r.fixBlocks(*m, causes)},
		{Title: "Changes just before it", Blocks: r.changesBefore(in)},
		{Title: "Replicas involved", Blocks: append([]report.Block{r.replicaTable(*m, involved)}, r.byReplica(replicas)...)},
		{Title: "GPUs involved", Blocks: r.gpuBlocks(r.involvedGPUs(causes, involved))},
		{Title: "Its parts", Blocks: parts},
	})
	return d
}

func (r Report) incidentHeadline(in analyzer.Incident) report.Text {
	text := "The data shows no cause"
	if causes := r.causes(in); len(causes) > 0 {
		text = causes[0]
	}
	in.Ongoing = false // The figures below say that.
	return report.Text{Text: text + " (" + what(in) + ").", Tone: report.Bad}
}

func (r Report) incidentStats(in analyzer.Incident) report.Stats {
	lasted := report.Stat{Label: "Lasted", Value: report.Text{Text: report.Duration(in.End.Sub(in.Start))}, Note: "until " + r.time(in.End)}
	if in.Ongoing {
		lasted.Value.Tone, lasted.Note = report.Bad, "and was not over at "+r.time(in.End)
	}
	began := report.Stat{Label: "Began", Value: report.Text{Text: r.time(in.Start)}, Note: r.zoneName()}
	if !in.Start.After(r.Range.Start) {
		began.Note += ", or before this period"
	}
	stats := report.Stats{began, lasted}
	if in.Requests != nil {
		stats = append(stats, report.Stat{Label: "Requests", Value: report.Text{Text: report.Number(*in.Requests)}, Note: "counted meanwhile"})
	}
	return stats
}

// findingsOf returns those that explain an incident, worst first.
func (r Report) findingsOf(in analyzer.Incident) (findings []diagnose.Finding) {
	for _, id := range in.Findings {
		if i := slices.IndexFunc(r.Findings, func(f diagnose.Finding) bool { return f.ID == id && f.Is(in.ID) }); i >= 0 {
			findings = append(findings, r.Findings[i])
		}
	}
	return findings
}

func (r Report) causeBlocks(causes []diagnose.Finding) (blocks []report.Block) {
	for _, f := range causes {
		f.Forecasts = nil // They have a section of their own.
		blocks = append(blocks, r.finding(f))
	}
	if len(blocks) == 0 {
		return []report.Block{report.Notes{"The data shows no cause."}}
	}
	return blocks
}

func (r Report) fixBlocks(m analyzer.Model, causes []diagnose.Finding) []report.Block {
	other := links(report.Text{Text: "Forecast another change", Link: r.site().Forecast(m.ID(), nil)})
	var facts report.Facts
	for _, f := range causes {
		if len(f.Forecasts) > 0 {
			facts = append(facts, report.Fact{Label: f.Change.Typed(), Value: strings.TrimSpace(describeRemedies(f.Forecasts))})
		}
	}
	if len(facts) > 0 {
		return []report.Block{facts, other}
	}
	reason := "There is none, since the fix is not a setting of all replicas."
	if len(causes) == 0 {
		reason = "There is none without a cause."
	} else if slices.ContainsFunc(causes, analyzer.CanBeSized) {
		reason = "There is none, since no model that could be fitted to the last day reproduces this incident and covers its fix."
	}
	return []report.Block{report.Notes{reason}, other}
}

// changesBefore has the changes from the start of the period until the incident's end.
func (r Report) changesBefore(in analyzer.Incident) []report.Block {
	r.Changes = slices.DeleteFunc(slices.Clone(r.Changes), func(c changes.Change) bool { return c.Time.After(in.End) })
	if len(r.Changes) == 0 {
		return []report.Block{report.Notes{fmt.Sprintf("There was no rollout, restart or scaling from %s.", r.period(r.Range.Start, in.End))}}
	}
	shown := r.chiefChanges(pageChanges)
	table := r.changeTable(shown)
	table.Columns = append(table.Columns, report.Column{Title: "When"})
	for i, c := range shown {
		when := "during it"
		if c.Time.Before(in.Start) {
			when = report.Duration(in.Start.Sub(c.Time)) + " before it"
		}
		table.Rows[i] = append(table.Rows[i], report.Text{Text: when})
	}
	return []report.Block{table}
}

// involvedGPUs returns those that a cause blames or, if none does, those of the replicas.
func (r Report) involvedGPUs(causes []diagnose.Finding, replicas []analyzer.Replica) []analyzer.GPU {
	blamed := slices.DeleteFunc(slices.Clone(r.GPUs), func(gpu analyzer.GPU) bool {
		return !slices.ContainsFunc(causes, func(f diagnose.Finding) bool { return slices.Contains(f.GPUs, gpu.GPUIdentity) })
	})
	if len(blamed) > 0 {
		return blamed
	}
	return r.gpusOf(replicas)
}
