package analyzer

import (
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
)

// mostFitted bounds the fits of one report, each of which takes a tenth of a second or more.
const mostFitted = 3

// fits holds the models of a measurement's deployments, each fitted when it is first asked for.
type fits struct {
	history *measure.Measurement
	config  *config.Config
	// models has nil for a deployment without a fit that can be trusted.
	models map[*measure.Group]*planning.Deployment
}

func newFits(history *measure.Measurement, cfg *config.Config) *fits {
	return &fits{history, cfg, map[*measure.Group]*planning.Deployment{}}
}

// of returns nil if the deployment has no fit that can be trusted, or if the report has had its share of fits.
func (f *fits) of(id deployment.ID) *planning.Deployment {
	i := slices.IndexFunc(f.history.Deployments, func(g *measure.Group) bool { return g.Is(id) })
	if i < 0 {
		return nil
	}
	group := f.history.Deployments[i]
	if _, isTried := f.models[group]; !isTried && len(f.models) < mostFitted {
		f.models[group], _ = planning.Fit(f.history, group, f.config)
	}
	return f.models[group]
}
