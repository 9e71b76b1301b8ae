package rules

import (
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// highGPUUsage needs a queue, since one small kernel after another reads 100%.
func (g *generator) highGPUUsage() {
	const name = "HighGPUUsage"
	if !g.needs(name, catalog.GPUUtilization, catalog.QueuedRequests, catalog.OutputTokens) {
		return
	}
	busy := g.Record("deployment:booster_gpu_utilization_ratio:avg5m", "Over the deployment's own GPUs if they are known, and otherwise over those of nobody.",
		g.MeanOfGPUs(g.Record("gpu:booster_gpu_utilization_ratio:avg5m", "", g.PerGPU(catalog.GPUUtilization, promql.Over("avg_over_time", "5m")))))
	loaded := func(s *story, title string, waiting float64) replica {
		r := s.serving(title, 0)
		r.set(catalog.QueuedRequests, steady(waiting))
		s.gpu(0).set(catalog.GPUUtilization, steady(0.99))
		return r
	}
	g.add(alert{
		name: name, group: objectivesGroup, severity: warning, component: "gpu",
		expr: all(busy+" > 0.9", g.queue()+" >= 1"),
		wait: 10 * time.Minute, linger: 10 * time.Minute,
		summary:     "GPUs are saturated and requests queue for " + g.theDeployment(),
		description: "The GPUs are " + percentage + " busy, and a queue has lasted for over 10 minutes.",
		fires: func(s *story) firing {
			return firing{loaded(s, "GPUs are busy and requests wait", 20).deployment(), 0.99}
		},
		quiet: func(s *story) { loaded(s, "GPUs are busy and nothing waits", 0) },
	})
}
