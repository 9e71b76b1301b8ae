package query

import (
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
)

// A Scope is the part of a server's series that a configuration chooses.
type Scope struct {
	// Engines chooses the replicas and GPUs the GPUs.
	Engines, GPUs Selector
}

// Connect returns a client of the server that cfg names, and cfg's scope.
func Connect(cfg *config.Config) (*Client, Scope, error) {
	client, err := NewClient(cfg.Prometheus.URL, cfg.Prometheus.Tenant, cfg.Prometheus.HTTP)
	if err != nil {
		return nil, Scope{}, err
	}
	scope, err := ScopeOf(cfg)
	return client, scope, err
}

// ScopeOf reads the selectors of cfg. Without a selector or a joining label of
// their own, GPUs get what can also hold for them of the engines' selector:
// another job scrapes them at another address.
func ScopeOf(cfg *config.Config) (s Scope, err error) {
	if s.Engines, err = ParseSelector(cfg.Prometheus.Selector.Text); err != nil {
		return s, cfg.Blame(cfg.Prometheus.Selector, err)
	}
	if s.GPUs, err = ParseSelector(cfg.GPUs.Selector.Text); err != nil {
		return s, cfg.Blame(cfg.GPUs.Selector, err)
	}
	if s.GPUs == nil && cfg.GPUs.GPULabel == "" {
		s.GPUs = s.Engines.Without(isEnginesAlone)
	}
	return s, nil
}

// Launchers is what of the engines' selector can also hold for their launchers,
// which are targets of their own and name the model.
func (s Scope) Launchers() Selector {
	return s.Engines.Without(func(l model.LabelName) bool { return l != catalog.ModelLabel && isEnginesAlone(l) })
}

// isEnginesAlone reports whether a label differs between an engine and another target beside it.
func isEnginesAlone(l model.LabelName) bool {
	return l == model.InstanceLabel || l == "model" || catalog.IsScraperLabel(l) || catalog.IsOwnLabel(l)
}
