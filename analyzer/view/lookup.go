package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

func (r Report) lookUpSections() (sections []report.Section) {
	if len(r.Incidents) > pageIncidents {
		sections = append(sections, report.Section{Title: "Every incident", Blocks: []report.Block{r.incidentTable(r.Incidents)}})
	}
	// With a site, a deployment's page lists its replicas, and each has a page of its own.
	if r.Site == nil {
		sections = append(sections, r.replicasSection())
	}
	if len(r.GPUs) > 0 {
		sections = append(sections, report.Section{Title: "Every GPU", Blocks: []report.Block{gpuTable(r.GPUs)}})
	}
	sections = append(sections, r.sourceSection())
	for i := range sections {
		sections[i].Detail, sections[i].Folded = true, true
	}
	return sections
}

func (r Report) replicasSection() report.Section {
	table := report.Table{Sortable: true, Columns: []report.Column{{Title: "Replica"}, {Title: "Deployment"}}}
	for _, title := range append([]string{"Scraped", "Down", "Restarts"}, replicaFigureTitles...) {
		table.Columns = append(table.Columns, report.Column{Title: title, Numeric: true})
	}
	equipment := report.Table{Sortable: true, Columns: []report.Column{{Title: "Replica"}, {Title: "GPUs"}, {Title: "Settings"}}}
	for _, m := range r.Models {
		for _, replica := range m.Replicas {
			row := report.Cells(replica.Name, strings.TrimSpace(title(m)+" "+string(replica.Role)),
				percent(replica.Coverage), seconds(replica.DownSeconds), report.Number(float64(replica.Restarts)))
			row = append(row, figureCells(replica.Figures, analyzer.ReplicaFigures)...)
			table.Rows = append(table.Rows, row)
			equipment.Rows = append(equipment.Rows, report.Cells(replica.Name, gpuNames(replica.GPUs), pairs(replica.Settings)))
		}
	}
	return report.Section{Title: "Every replica", Blocks: []report.Block{table, equipment}}
}

// replicaFigureTitles follow analyzer.ReplicaFigures.
var replicaFigureTitles = []string{"Requests", "Errors", "TTFT mean", "ITL mean", "Waiting", "KV use", "Cache hits"}

// figureCells has a cell for each of the shown figures, which is empty if it has no value.
func figureCells(values map[string]figure.Estimate, shown []figure.Figure) (cells []report.Text) {
	for _, f := range shown {
		cells = append(cells, report.Text{Text: scope{&analyzer.Scope{Figures: values}}.say(phrase{"%s", f})})
	}
	return cells
}

func pairs(set model.LabelSet) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(set)) {
		all = append(all, fmt.Sprintf("%s=%s", name, set[name]))
	}
	return strings.Join(all, " ")
}

func gpuNames(gpus []catalog.GPUIdentity) string {
	var names []string
	for _, gpu := range gpus {
		names = append(names, gpuName(gpu))
	}
	return strings.Join(names, ", ")
}

func gpuName(gpu catalog.GPUIdentity) string {
	return strings.TrimSpace(gpu.Host + " #" + cmp.Or(gpu.Index, gpu.UUID))
}

func gpuTable(gpus []analyzer.GPU) report.Table {
	table := report.Table{Sortable: true, Columns: []report.Column{{Title: "Host"}, {Title: "GPU"}, {Title: "Type"}}}
	for _, f := range analyzer.GPUFigures {
		table.Columns = append(table.Columns, report.Column{Title: f.Title, Numeric: true})
	}
	for _, gpu := range gpus {
		row := report.Cells(gpu.Host, cmp.Or(gpu.Index, gpu.UUID), gpu.Name)
		table.Rows = append(table.Rows, append(row, figureCells(gpu.Figures, analyzer.GPUFigures)...))
	}
	return table
}

func (r Report) sourceSection() report.Section {
	facts := report.Facts{{Label: "Prometheus", Value: r.Source.Prometheus}, {Label: "Selector", Value: cmp.Or(r.Source.Selector, "none")}}
	if r.Source.Log != "" {
		facts = report.Facts{{Label: "Log", Value: r.Source.Log}}
	}
	facts = append(facts, report.Fact{Label: "Objectives", Value: cmp.Or(r.Source.Config, "the defaults")})
	if r.Source.Recorded {
		facts = append(facts, report.Fact{Label: "Read from", Value: "recording rules, checked against the engines' own token counters"})
	}
	if reason, missing := r.Missing[figure.LMCacheHitRatio.Name]; missing {
		facts = append(facts, report.Fact{Label: "LMCache", Value: string(reason)})
	}
	facts = append(facts, report.Fact{
		Label: "Charts", Value: "times are " + r.zoneName() + ", and a point stands for " + seconds(r.Range.StepSeconds) + "; a gap has no samples",
	})
	if r.Tap == nil || len(r.Tap.UsedFor) == 0 {
		facts = append(facts, report.Fact{Label: "Not seen without the tap", Value: "clients that gave up, and streams that failed after their headers"})
	}
	return report.Section{Title: "About this report", Blocks: []report.Block{facts}}
}
