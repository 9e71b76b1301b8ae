package rules

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// highGPUUsage needs a queue, since one small kernel after another reads 100%.
func (g *generator) highGPUUsage() {
	const name = "HighGPUUsage"
	if !g.needs(name, catalog.GPUUtilization, catalog.WaitingRequests, catalog.OutputTokens) {
		return
	}
	perGPU := g.record("gpu:booster_gpu_utilization_ratio:avg5m", "", g.PerGPU(catalog.GPUUtilization, query.Over("avg_over_time", "5m")))
	var own string
	if pairs := g.gpuModels(); pairs != "" {
		own = fmt.Sprintf("%s * on (model_name) group_left () avg by (model_name) (%s * on (uuid) group_left () max by (uuid) (%s))", g.eachModel(), pairs, perGPU)
	}
	busy := g.record("model:booster_gpu_utilization_ratio:avg5m", "Over the model's own GPUs if they are known, and otherwise over all.",
		query.First("", own, fmt.Sprintf("%s * on () group_left () avg(%s)", g.eachModel(), perGPU)))
	loaded := func(s *story, title string, waiting float64) replica {
		r := s.serving(title, 0)
		r.set(catalog.WaitingRequests, steady(waiting))
		s.gpu(0).set(catalog.GPUUtilization, steady(0.99))
		return r
	}
	g.add(alert{
		name: name, group: objectivesGroup, severity: warning, component: "gpu",
		expr: all(busy+" > 0.9", g.queue()+" >= 1"),
		wait: 10 * time.Minute, linger: 10 * time.Minute,
		summary:     "GPUs are saturated and requests queue for " + theModel,
		description: "The GPUs are " + percentage + " busy, and a queue has lasted for over 10 minutes.",
		fires:       func(s *story) firing { return firing{loaded(s, "GPUs are busy and requests wait", 20).model(), 0.99} },
		quiet:       func(s *story) { loaded(s, "GPUs are busy and nothing waits", 0) },
	})
}
