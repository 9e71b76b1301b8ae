package view

import (
	"cmp"
	"slices"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
)

// A Site gives the URLs of the pages that a report links to.
type Site interface {
	Fleet() string
	Deployment(id deployment.ID) string
	Replica(id deployment.ID, name string) string
	Incident(in analyzer.Incident) string
	// Forecast has change filled in, unless that is nil.
	Forecast(id deployment.ID, change *engine.Change) string
}

// noSite is that of a file, in which nothing is a link.
type noSite struct{}

func (noSite) Fleet() string                                 { return "" }
func (noSite) Deployment(deployment.ID) string               { return "" }
func (noSite) Replica(deployment.ID, string) string          { return "" }
func (noSite) Incident(analyzer.Incident) string             { return "" }
func (noSite) Forecast(deployment.ID, *engine.Change) string { return "" }

func (r Report) site() Site { return cmp.Or[Site](r.Site, noSite{}) }

// links keeps those that lead somewhere.
func links(all ...report.Text) report.Links {
	return slices.DeleteFunc(all, func(l report.Text) bool { return l.Link == "" })
}

func (r Report) reportLinks() report.Links {
	return links(report.Text{Text: "Open the report", Link: r.site().Fleet()})
}

func (r Report) incidentLinks(incidents []analyzer.Incident) report.Links {
	var all []report.Text
	for _, in := range incidents {
		all = append(all, report.Text{Text: "Open the incident of " + r.time(in.Start), Link: r.site().Incident(in)})
	}
	return links(all...)
}

// findingLinks lead to the deployment if there are several, to the replicas to blame, and to a forecast of the change.
func (r Report) findingLinks(f diagnose.Finding) report.Links {
	const mostReplicas = 3
	var all []report.Text
	if len(r.Models) > 1 {
		all = append(all, report.Text{Text: "Open the deployment", Link: r.site().Deployment(f.Deployment)})
	}
	for _, name := range f.Replicas[:min(len(f.Replicas), mostReplicas)] {
		all = append(all, report.Text{Text: name, Link: r.site().Replica(f.Deployment, name)})
	}
	if f.Change != nil && (f.Change.IsFlag() || f.Change.Setting == "replicas") {
		all = append(all, report.Text{Text: "Forecast this change", Link: r.site().Forecast(f.Deployment, f.Change)})
	}
	return links(all...)
}
