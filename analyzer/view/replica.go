package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// chartedReplicas is how many lines a reader can tell apart.
const chartedReplicas = 6

// blaming returns the findings that name a replica. r is about one deployment, as in all of this file.
func (r Report) blaming(name string) []diagnose.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f diagnose.Finding) bool {
		return f.Kind == diagnose.Good || !slices.Contains(f.Replicas, name)
	})
}

// condition says what is the matter with a replica.
func (r Report) condition(replica analyzer.Replica) report.Text {
	findings := r.blaming(replica.Name)
	switch {
	case replica.IsDown:
		return report.Text{Text: "does not answer", Tone: report.Bad}
	case replica.IsStalled:
		return report.Text{Text: "stalled", Tone: report.Bad}
	case len(findings) > 0:
		return report.Text{Text: strings.TrimSuffix(findings[0].Title, "."), Tone: report.Bad}
	case replica.Coverage == 0:
		return report.Text{Text: "has never answered", Tone: report.Unsure}
	case !replica.Current:
		return report.Text{Text: "gone", Tone: report.Muted}
	default:
		return report.Text{Text: "no finding", Tone: report.Muted}
	}
}

// worstReplicasFirst starts with those that are named and those in trouble, and goes on with the slowest to a first token.
func (r Report) worstReplicasFirst(m analyzer.Model, named []string) []analyzer.Replica {
	rank := func(replica analyzer.Replica) int {
		if slices.Contains(named, replica.Name) {
			return -1
		}
		return slices.Index([]report.Tone{report.Bad, report.Unsure, report.Muted}, r.condition(replica).Tone)
	}
	ttft := figure.Mean(catalog.TTFT).Name
	return slices.SortedStableFunc(slices.Values(m.Replicas), func(a, b analyzer.Replica) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Figures[ttft].Value, a.Figures[ttft].Value))
	})
}

func (r Report) replicaTable(m analyzer.Model, replicas []analyzer.Replica) report.Table {
	table := report.Table{Sortable: true, Columns: []report.Column{{Title: "Replica"}, {Title: "Condition"}}}
	for _, title := range append([]string{"Down", "Restarts"}, replicaFigureTitles...) {
		table.Columns = append(table.Columns, report.Column{Title: title, Numeric: true})
	}
	for _, replica := range replicas {
		name := report.Text{Text: replica.Name, Link: r.site().Replica(m.ID(), replica.Name)}
		if replica.Role != "" {
			name.Text += " (" + string(replica.Role) + ")"
		}
		table.Rows = append(table.Rows, slices.Concat([]report.Text{name, r.condition(replica)},
			report.Cells(seconds(replica.DownSeconds), strconv.Itoa(replica.Restarts)), figureCells(replica.Figures, analyzer.ReplicaFigures)))
	}
	return table
}

// A line is the series of a replica, or of its deployment, with its name in a legend.
type line struct {
	name   string
	series map[string][]*figure.Estimate
}

func linesOf(replicas []analyzer.Replica) (lines []line) {
	for _, replica := range replicas {
		lines = append(lines, line{replica.Name, replica.Series()})
	}
	return lines
}

// byReplica charts the first of several replicas.
func (r Report) byReplica(replicas []analyzer.Replica) []report.Block {
	if len(replicas) < 2 {
		return nil
	}
	blocks := r.replicaCharts(" by replica", linesOf(replicas[:min(len(replicas), chartedReplicas)]), nil)
	if len(replicas) > chartedReplicas && len(blocks) > 0 {
		blocks = append(blocks, report.Notes{fmt.Sprintf(
			"The charts have %d of %d replicas: those in trouble, and then the slowest to a first token.", chartedReplicas, len(replicas))})
	}
	return blocks
}

// replicaCharts draws each figure that a line has. whole, unless nil, is added where it is no sum over replicas.
func (r Report) replicaCharts(suffix string, lines []line, whole *line) (blocks []report.Block) {
	t := r.timeline(r.total(), r.Incidents)
	for _, f := range analyzer.ReplicaSeries {
		if !slices.ContainsFunc(lines, func(l line) bool { return isMeasured(l.series[f.Name]) }) {
			continue
		}
		shown := lines
		if isSum := f.Stat == figure.StatRate || f.Signal.Kind == catalog.Amount; whole != nil && !isSum {
			shown = append(slices.Clip(lines), *whole)
		}
		p := t.overTime(report.Plot{Title: f.Title + suffix}, f.Unit)
		for _, l := range shown {
			p.Series = append(p.Series, report.Series{Name: l.name, Points: t.points(f, l.series[f.Name])})
		}
		blocks = append(blocks, p)
	}
	return blocks
}

// gpusOf returns the GPUs of some replicas.
func (r Report) gpusOf(replicas []analyzer.Replica) []analyzer.GPU {
	return slices.DeleteFunc(slices.Clone(r.GPUs), func(gpu analyzer.GPU) bool {
		return !slices.ContainsFunc(replicas, func(replica analyzer.Replica) bool { return slices.Contains(replica.GPUs, gpu.GPUIdentity) })
	})
}

func (r Report) gpuBlocks(gpus []analyzer.GPU) []report.Block {
	if len(gpus) == 0 {
		return nil
	}
	return append([]report.Block{gpuTable(gpus)}, r.timeline(r.total(), nil).heatMap(gpus)...)
}

// Replica lays out the page of a deployment's replica. It reports false if there is none of that name.
func (r Report) Replica(m *analyzer.Model, name string) (report.Document, bool) {
	// A pod has a replica for each port on which it serves.
	replicas := slices.DeleteFunc(slices.Clone(m.Replicas), func(replica analyzer.Replica) bool { return replica.Name != name })
	if len(replicas) == 0 {
		return report.Document{}, false
	}
	r = r.of(m)
	r.Changes = slices.DeleteFunc(slices.Clone(r.Changes), func(c changes.Change) bool { return !slices.Contains(c.Replicas, name) })
	r.Incidents = slices.DeleteFunc(slices.Clone(r.Incidents), func(in analyzer.Incident) bool {
		return len(in.Replicas) > 0 && !slices.Contains(in.Replicas, name)
	})
	headline := r.condition(replicas[0])
	headline.Text = name + ": " + headline.Text + "."
	d := r.start("Replica of "+title(*m), headline)

	var whole *line
	if len(m.Replicas) > len(replicas) {
		whole = &line{"All replicas", m.Series}
	}
	var incidents, changed []report.Block
	if len(r.Incidents) > 0 {
		incidents = append(incidents, r.incidentTable(r.Incidents))
	}
	if len(r.Changes) > 0 {
		changed = append(changed, r.changeTable(r.Changes))
	}
	d.Sections = []report.Section{
		{Blocks: []report.Block{r.replicaTable(*m, replicas)}},
		{Title: "Findings", Blocks: r.findings(r.blaming(name))},
		{Title: "Incidents", Blocks: incidents},
		{Title: "What changed", Blocks: changed},
		{Title: "Over time", Blocks: r.replicaCharts("", linesOf(replicas), whole)},
		{Title: "GPUs", Blocks: r.gpuBlocks(r.gpusOf(replicas))},
		{Title: "About this replica", Blocks: measured(replicaFacts(replicas[0]))},
	}
	return d, true
}

func replicaFacts(replica analyzer.Replica) report.Facts {
	return report.Facts{
		{Label: "Engine", Value: string(replica.Engine)}, {Label: "Revision", Value: replica.Revision},
		{Label: "Scraped", Value: percent(replica.Coverage) + " of the period"},
		{Label: "Labels", Value: pairs(replica.Labels)}, {Label: "Settings", Value: pairs(replica.Settings)},
	}
}
