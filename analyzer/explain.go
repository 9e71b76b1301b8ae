package analyzer

import (
	"slices"

	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
)

// explain adds incidents, findings and headroom. Each incident is diagnosed on
// its own data, in which a cause stands out that a day's means would hide.
func (r *Result) explain(m *measure.Measurement, episodes []*episode, cfg *config.Config) {
	r.Incidents, r.Findings = []Incident{}, []diagnose.Finding{}
	if m.Partial {
		return
	}
	var findings []diagnose.Finding
	for i, g := range m.Deployments {
		objectives, whole := cfg.For(g.ID), m.Whole(g)
		r.Models[i].Headroom = headroomOf(m, g, objectives)
		findings = append(findings, diagnose.Diagnose(diagnose.Case{Window: whole, Whole: whole, Objectives: objectives, Config: cfg})...)
	}
	for _, e := range episodes {
		incident := e.incident()
		if e.isFramed() {
			for _, f := range diagnose.Diagnose(diagnose.Case{Window: e.window, Whole: e.whole, IsIncident: true, Objectives: e.objectives, Config: cfg}) {
				if f.Kind != diagnose.Fault && f.ID != diagnose.BriefSlowness {
					continue
				}
				if len(incident.Findings) == 0 {
					incident.Replicas = f.Replicas
				}
				findings, incident.Findings = append(findings, f), append(incident.Findings, f.ID)
			}
		}
		r.Incidents, e.findings = append(r.Incidents, incident), slices.Clone(incident.Findings)
	}
	slices.SortStableFunc(r.Incidents, func(a, b Incident) int { return a.Start.Compare(b.Start) })
	findings = append(findings, changeFindings(m, r.Changes, cfg)...)
	r.Findings = append(r.Findings, diagnose.Rank(findings)...)
	for i, in := range r.Incidents {
		// Ranking drops a finding whose opposite did more harm.
		r.Incidents[i].Findings = slices.DeleteFunc(in.Findings, func(id string) bool {
			return !slices.ContainsFunc(r.Findings, func(f diagnose.Finding) bool { return f.ID == id && f.Is(in.ID) })
		})
	}
}
