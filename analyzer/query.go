package analyzer

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// A Query asks about a part of the fleet in a span.
type Query struct {
	Span timespan.Span
	// Selector narrows the configured choice of replicas.
	Selector promql.Selector
	// Only chooses deployments by model and identity labels. They have the figures that they have in the whole fleet.
	Only promql.Selector
	// Earlier, unless 0, asks for a comparison with the same span that much earlier.
	Earlier time.Duration
	// IsIncident says that the span holds little else than an incident. To forecast
	// its fix, the day up to its end is read as well.
	IsIncident bool
}

func (a *Analyzer) narrowed(q Query) *Analyzer {
	narrow, cfg := *a, *a.config
	narrow.config, narrow.isIncident, narrow.request.Memory = &cfg, q.IsIncident, a.memory
	narrow.request.Engines, narrow.request.Only = a.request.Engines.And(q.Selector), q.Only
	if len(q.Selector)+len(q.Only) > 0 {
		cfg.Prometheus.Selector.Text = narrow.request.Engines.And(q.Only).String()
	}
	return &narrow
}

// OfModel returns the Query.Only that chooses a model's deployments, or all for an empty name.
func OfModel(name string) promql.Selector {
	if name == "" {
		return nil
	}
	return promql.Selector{}.Equal(deployment.ID{Model: name}.Series())
}

// ReportOnce is Report for a program that asks nothing further, and so keeps no steps.
func (a *Analyzer) ReportOnce(ctx context.Context, q Query) (*Result, error) {
	forgetful := *a
	forgetful.memory = nil
	return forgetful.Report(ctx, q)
}

// Report analyzes what a query asks about. Of a long span it reads only the steps that no earlier query has.
func (a *Analyzer) Report(ctx context.Context, q Query) (*Result, error) {
	a = a.narrowed(q)
	r, err := a.Analyze(ctx, q.Span)
	if err == nil && q.Earlier > 0 {
		err = a.Compare(ctx, r, q.Span, q.Earlier)
	}
	return r, err
}

// Forecast answers a question of capacity from the history that a query asks about.
func (a *Analyzer) Forecast(ctx context.Context, q Query, question planning.Question) (*planning.Answer, error) {
	m, err := a.narrowed(q).Measure(ctx, q.Span)
	if err != nil {
		return nil, err
	}
	return planning.Plan(ctx, m, a.config, question)
}

// FirstScrape returns the time from which a span has something to report. See measure.FirstScrape.
func (a *Analyzer) FirstScrape(ctx context.Context, span timespan.Span) (model.Time, error) {
	request := a.request
	request.Span = span
	return measure.FirstScrape(ctx, a.client.Fresh(), request)
}

// historyToFit returns the measurement from which r's advice is forecast. An incident's
// own hour has too few ordinary loads, so for one that is the day up to its end.
func (a *Analyzer) historyToFit(ctx context.Context, r *Result, m *measure.Measurement) *measure.Measurement {
	const day = 24 * time.Hour
	span := m.Grid.Whole()
	if !a.isIncident || span.Duration() >= day || !slices.ContainsFunc(r.Findings, CanBeSized) {
		return m
	}
	longer, err := a.Measure(ctx, timespan.Span{From: span.To.Add(-day), To: span.To})
	if err != nil || longer.Partial {
		return m // Its forecast has a wider range, or there is none.
	}
	return longer
}

// Of returns the part of r that is about one of its deployments.
func (r *Result) Of(m *Model) *Result {
	if len(r.Models) == 1 {
		return r
	}
	id, part := m.ID(), *r
	part.Scope, part.Worst, part.Models, part.Warnings, part.Comparison = m.Scope, id, []Model{*m}, m.Warnings, nil
	part.Range.Coverage = m.Coverage
	part.GPUs = keep(r.GPUs, func(g GPU) bool { return slices.Contains(m.GPUs, g.GPUIdentity) })
	part.Incidents = keep(r.Incidents, func(in Incident) bool { return in.Is(id) })
	part.Findings = keep(r.Findings, func(f diagnose.Finding) bool { return f.Is(id) })
	part.Changes = keep(r.Changes, func(c changes.Change) bool { return c.Is(id) })
	return &part
}

// Matching returns the deployment with the given ID or, if there is none, those that have further labels.
func (r *Result) Matching(id deployment.ID) []Model {
	if m := r.Model(id); m != nil {
		return []Model{*m}
	}
	wanted := promql.Selector{}.Equal(id.Series())
	return keep(r.Models, func(m Model) bool { return wanted.Matches(m.ID().Series()) })
}

func keep[T any](all []T, isWanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !isWanted(item) })
}

func identitiesOf(gpus []*measure.GPU) (ids []catalog.GPUIdentity) {
	for _, gpu := range gpus {
		ids = append(ids, gpu.GPUIdentity)
	}
	return ids
}
