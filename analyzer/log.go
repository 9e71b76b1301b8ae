package analyzer

import (
	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
)

// Judge scores and explains the measurement of a log. It needs no server.
func Judge(m *measure.Measurement, cfg *config.Config, source Source) *Result {
	var episodes []*episode
	for _, g := range m.Deployments {
		episodes = append(episodes, findEpisodes(m, g, cfg.For(g.ID))...)
	}
	r := assess(m, cfg)
	r.Source = source
	r.explain(m, episodes, cfg)
	for i := range r.Models {
		r.Models[i].Headroom = nil // It is the load at which latencies break, which takes latencies.
	}
	r.sizeAdvice(m, episodes, cfg)
	return r
}
