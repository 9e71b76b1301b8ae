// Package analyzer turns Prometheus history into a judged and explained report.
// Package measure does all the reading; the rest is pure functions of its results.
package analyzer

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// An Analyzer judges the history on one server by one configuration. It is safe
// for concurrent use, and all calls share its limit on queries in flight.
type Analyzer struct {
	client  *promapi.Client
	config  *config.Config
	request measure.Request
	// memory has the finished steps of the queries so far.
	memory *promapi.Memory
	// isIncident is that of a Query.
	isIncident bool
}

// New returns an analyzer for the server that cfg names.
func New(cfg *config.Config) (*Analyzer, error) {
	client, scope, err := inventory.Connect(cfg)
	if err != nil {
		return nil, err
	}
	return &Analyzer{client: client, config: cfg, memory: new(promapi.Memory), request: measure.Request{Scope: scope, ScalingToZero: cfg.ScalingToZero()}}, nil
}

// Analyze measures, judges and explains a span of history.
func (a *Analyzer) Analyze(ctx context.Context, span timespan.Span) (*Result, error) {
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
	for _, g := range m.Deployments {
		episodes = append(episodes, findEpisodes(m, g, a.config.For(g.ID))...)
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
	r.sizeAdvice(a.historyToFit(ctx, r, m), episodes, a.config)
	return r, nil
}

// closeUp measures an episode again, with a margin, at a fine step.
func (a *Analyzer) closeUp(ctx context.Context, e *episode) error {
	request := a.request
	request.Span, request.CloseUp = e.span.Widen(closeUpMargin).Clip(e.whole.Span), true
	request.Only = promql.Selector{}.Equal(e.whole.Group.Series())
	m, err := measure.Measure(ctx, a.client, request)
	switch {
	case measure.IsEmpty(err):
		return nil // The model was down throughout.
	case err == nil:
		e.refine(m)
	}
	return err
}

// leastCompared is the share of a range's scraped time that an earlier one needs to be compared with it.
const leastCompared = 0.1

// Compare adds to r the figures of the same span, that much earlier.
func (a *Analyzer) Compare(ctx context.Context, r *Result, span timespan.Span, earlier time.Duration) error {
	request := a.request
	request.Span = timespan.Span{From: span.From.Add(-earlier), To: span.To.Add(-earlier)}
	c := &Comparison{Start: request.Span.From.Time().UTC(), End: request.Span.To.Time().UTC(), EarlierSeconds: earlier.Seconds()}
	m, err := measure.Measure(ctx, a.client, request)
	switch {
	case measure.IsEmpty(err):
		c.Missing = "there are no engine series in that range"
	case err != nil:
		return err
	case m.Partial:
		c.Missing = "the server's answers for that range may lack data"
	case m.Total.Scraped.Duration() < time.Duration(leastCompared*float64(r.Coverage)*float64(span.Duration())):
		c.Missing = "the engines were scraped for only " + report.Duration(m.Total.Scraped.Duration()) + " of that range"
	default:
		then := assess(m, a.config)
		c.Score, c.Coverage, c.Figures, c.Cost = then.Score, then.Coverage, then.Figures, then.Cost
		c.Models = compareMeans(r, then)
	}
	r.Comparison = c
	return nil
}
