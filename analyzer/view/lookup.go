package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

func (r Report) lookUpSections() (sections []report.Section) {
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

func (r Report) replicasSection() report.Section {
	table := report.Table{Columns: []report.Column{{Title: "Replica"}, {Title: "Deployment"}}}
	for _, title := range []string{"Scraped", "Down", "Restarts", "Requests", "Errors", "TTFT mean", "ITL mean", "Waiting", "KV use", "Cache hits"} {
		table.Columns = append(table.Columns, report.Column{Title: title, Numeric: true})
	}
	table.Columns = append(table.Columns, report.Column{Title: "GPUs"}, report.Column{Title: "Settings"})
	for _, m := range r.Models {
		for _, replica := range m.Replicas {
			row := report.Cells(replica.Name, strings.TrimSpace(title(m)+" "+string(replica.Role)),
				percent(replica.Coverage), seconds(replica.DownSeconds), report.Number(float64(replica.Restarts)))
			for _, f := range analyzer.ReplicaFigures {
				row = append(row, report.Text{Text: scope{&analyzer.Scope{Figures: replica.Figures}}.say(phrase{"%s", f})})
			}
			var gpus, settings []string
			for _, gpu := range replica.GPUs {
				gpus = append(gpus, gpuName(gpu))
			}
			for _, name := range slices.Sorted(maps.Keys(replica.Settings)) {
				settings = append(settings, fmt.Sprintf("%s=%s", name, replica.Settings[name]))
			}
			table.Rows = append(table.Rows, append(row, report.Cells(strings.Join(gpus, ", "), strings.Join(settings, " "))...))
		}
	}
	return report.Section{Title: "Every replica", Blocks: []report.Block{table}}
}

func gpuName(gpu catalog.GPUIdentity) string {
	return strings.TrimSpace(gpu.Host + " #" + cmp.Or(gpu.Index, gpu.UUID))
}

func (r Report) gpusSection() report.Section {
	table := report.Table{Columns: []report.Column{{Title: "Host"}, {Title: "GPU"}, {Title: "Type"}}}
	for _, f := range analyzer.GPUFigures {
		table.Columns = append(table.Columns, report.Column{Title: f.Title, Numeric: true})
	}
	for _, gpu := range r.GPUs {
		row := report.Cells(gpu.Host, cmp.Or(gpu.Index, gpu.UUID), gpu.Name)
		for _, f := range analyzer.GPUFigures {
			row = append(row, report.Text{Text: (scope{&analyzer.Scope{Figures: gpu.Figures}}).say(phrase{"%s", f})})
		}
		table.Rows = append(table.Rows, row)
	}
	return report.Section{Title: "Every GPU", Blocks: []report.Block{table}}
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
		Label: "Charts", Value: "times are UTC, and a point stands for " + seconds(r.Range.StepSeconds) + "; a gap has no samples",
	})
	if r.Tap == nil || len(r.Tap.UsedFor) == 0 {
		facts = append(facts, report.Fact{Label: "Not seen without the tap", Value: "clients that gave up, and streams that failed after their headers"})
	}
	return report.Section{Title: "About this report", Blocks: []report.Block{facts}}
}
