// Package analyzer turns Prometheus history into a judged and explained report.
// Package measure does all the reading; the rest is pure functions of its results.
package analyzer

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/query"
)

// An Analyzer judges the history on one server by one configuration. It is safe
// for concurrent use, and all calls share its limit on queries in flight.
type Analyzer struct {
	client  *query.Client
	config  *config.Config
	request measure.Request
}

// New returns an analyzer for the server that cfg names.
func New(cfg *config.Config) (*Analyzer, error) {
	client, scope, err := query.Connect(cfg)
	if err != nil {
		return nil, err
	}
	return &Analyzer{client, cfg, measure.Request{Scope: scope, EngineLabel: cfg.GPUs.EngineLabel, GPULabel: cfg.GPUs.GPULabel}}, nil
}

// Analyze measures, judges and explains a span of history.
func (a *Analyzer) Analyze(ctx context.Context, span query.Span) (*Result, error) {
	request := a.request
	request.Span = span
	request.Watch = a.config.All()
	m, err := measure.Measure(ctx, a.client, request)
	if err != nil {
		return nil, err
	}
	var (
		r        *Result
		episodes []*episode
	)
	for _, g := range m.Models {
		episodes = append(episodes, findEpisodes(m, g, a.config.For(g.Model))...)
	}
	group, gctx := errgroup.WithContext(ctx)
	for _, e := range worthACloseUp(episodes) {
		group.Go(func() error { return a.closeUp(gctx, e) })
	}
	r = assess(m, a.config)
	r.Source = Source{Prometheus: a.client.String(), Selector: a.config.Prometheus.Selector.Text, Config: a.config.Path, Recorded: m.Recorded}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	r.explain(m, episodes, a.config)
	return r, nil
}

// closeUp measures an episode again, with a margin, at a fine step.
func (a *Analyzer) closeUp(ctx context.Context, e *episode) error {
	request := a.request
	request.Span, request.CloseUp = e.span.Widen(closeUpMargin).Clip(e.whole.Span), true
	m, err := measure.Measure(ctx, a.client, request)
	switch {
	case measure.IsEmpty(err):
		return nil // The model was down throughout.
	case err == nil:
		e.refine(m)
	}
	return err
}

// Compare adds to r the figures of the same span, that much earlier.
func (a *Analyzer) Compare(ctx context.Context, r *Result, span query.Span, earlier time.Duration) error {
	request := a.request
	request.Span = query.Span{From: span.From.Add(-earlier), To: span.To.Add(-earlier)}
	c := &Comparison{Start: request.Span.From.Time().UTC(), End: request.Span.To.Time().UTC(), EarlierSeconds: earlier.Seconds()}
	m, err := measure.Measure(ctx, a.client, request)
	switch {
	case measure.IsEmpty(err):
		c.Missing = "there are no engine series in that range"
	case err != nil:
		return err
	case m.Partial:
		c.Missing = "the server's answers for that range may lack data"
	default:
		then := assess(m, a.config)
		c.Score, c.Coverage, c.Figures, c.Cost = then.Score, then.Coverage, then.Figures, then.Cost
	}
	r.Comparison = c
	return nil
}
