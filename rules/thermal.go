package rules

import (
	"time"

	"gpubooster/internal/catalog"
)

func (g *generator) thermalThrottling() {
	const name = "GPUThermalThrottling"
	if !g.needs(name, catalog.GPUThermalThrottle) {
		return
	}
	throttled := func(s *story, title string, share float64) gpu {
		gpu := s.titled(title).gpu(0)
		gpu.set(catalog.GPUThermalThrottle, rising(60*share))
		return gpu
	}
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "gpu", subject: aHost,
		expr: g.PerGPU(catalog.GPUThermalThrottle, rate5m) + " > 0.1",
		wait: 10 * time.Minute, linger: 15 * time.Minute,
		summary:     theGPU + " is slowed by heat",
		description: "Heat held the clocks of {{ $labels.uuid }} down for " + percentage + " of the last 5 minutes.",
		fires: func(s *story) firing {
			return firing{throttled(s, "A GPU is throttled half of the time", 0.5).identity(), 0.5}
		},
		quiet: func(s *story) { throttled(s, "A GPU is throttled now and then", 0.05) },
	})
}
