// Package inventory finds out which metrics and labels a server has, and gives a writer of PromQL for them.
package inventory

import (
	"context"

	"gpubooster/internal/config"
	"gpubooster/internal/promapi"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
)

// Connect returns a client of the server that cfg names, and cfg's scope.
func Connect(cfg *config.Config) (*promapi.Client, query.Scope, error) {
	client, err := promapi.NewClient(cfg.Prometheus.URL, cfg.Prometheus.Tenant, cfg.Prometheus.HTTP)
	if err != nil {
		return nil, query.Scope{}, err
	}
	scope, err := ScopeOf(cfg)
	return client, scope, err
}

// ScopeOf reads the selectors of cfg.
func ScopeOf(cfg *config.Config) (s query.Scope, err error) {
	s.Scheme = cfg.Scheme
	if s.Engines, err = promapi.ParseSelector(cfg.Prometheus.Selector.Text); err != nil {
		return s, cfg.Blame(cfg.Prometheus.Selector, err)
	}
	if s.GPUs, err = promapi.ParseSelector(cfg.GPUs.Selector.Text); err != nil {
		return s, cfg.Blame(cfg.GPUs.Selector, err)
	}
	return s, nil
}

// Writer returns a writer for cfg's scope on an inventory.
func Writer(cfg *config.Config, inv *query.Inventory) (query.Writer, error) {
	scope, err := ScopeOf(cfg)
	if !inv.Fitted && scope.Role != "" {
		inv.Roles.Labels = inv.Roles.Labels.With(scope.Role)
	}
	return query.Writer{Inventory: inv, Scope: scope, ScalingToZero: cfg.ScalingToZero()}, err
}

// Fit returns a writer for what a server holds in a span.
func Fit(ctx context.Context, client *promapi.Client, cfg *config.Config, span timespan.Span) (query.Writer, error) {
	scope, err := ScopeOf(cfg)
	if err != nil {
		return query.Writer{}, err
	}
	inv, err := Read(ctx, client, scope, span)
	if err != nil {
		return query.Writer{}, err
	}
	return Writer(cfg, inv)
}
