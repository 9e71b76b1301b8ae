package rules

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// uncorrectableECC fires for an hour after the error.
func (g *generator) uncorrectableECC() {
	const name = "GPUUncorrectableECC"
	if !g.needs(name, catalog.GPUUncorrectedECC) {
		return
	}
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "gpu", subject: aHost, isSymptom: true,
		expr:        g.PerGPU(catalog.GPUUncorrectedECC, promql.Over("increase", "1h")) + " > 0",
		summary:     theGPU + " has uncorrectable memory errors",
		description: "The count for {{ $labels.uuid }} rose by " + whole + " in the last hour.",
		fires: func(s *story) firing {
			gpu := s.titled("The count of errors rises").gpu(0)
			gpu.set(catalog.GPUUncorrectedECC, steady(0).until(20, steady(2)))
			return firing{gpu.identity(), 2}
		},
		quiet: func(s *story) { s.titled("The errors are old").gpu(0).set(catalog.GPUUncorrectedECC, steady(2)) },
	})
}
