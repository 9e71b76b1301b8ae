package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// gpusMissing tells a lost GPU from a lost exporter by the host's other GPUs.
// Only our exporter says outright that a GPU does not answer.
func (g *generator) gpusMissing() {
	const lost, absent = "GPULost", "GPUMetricsAbsent"
	lostOK := g.needs(lost, catalog.GPUMemoryUsed, catalog.GPUMemoryTotal)
	if !g.needs(absent, catalog.GPUMemoryUsed, catalog.GPUMemoryTotal) || !lostOK {
		return
	}
	present := figure.MemoryOfEachGPU(g.Writer)
	missing := g.Record("gpu:booster_gpu:missing", "GPUs that had readings in the last 6 hours and have none now.",
		fmt.Sprintf("%s unless on (uuid) %s", promql.Aggregate("group", query.ByGPU, promql.Over("last_over_time", "6h")(present)), present))
	var silent string
	if g.Has(catalog.GPUUp) {
		silent = g.PerGPU(catalog.GPUUp, promql.Current) + " == 0"
	}
	vanishes := func(s *story, title string) gpu {
		first := s.titled(title).gpu(0)
		first.fill(steady(0.9).until(5, gone))
		return first
	}
	g.add(alert{
		name: lost, group: healthGroup, severity: critical, component: "gpu", subject: aHost, isSymptom: true,
		expr:        promql.Or(silent, fmt.Sprintf("%s and on (instance) %s", missing, present)),
		wait:        3 * time.Minute,
		summary:     theGPU + " does not answer",
		description: "There has been no reading of {{ or $labels.uuid \"it\" }} for over 3 minutes, although its exporter works.",
		fires: func(s *story) firing {
			s.gpu(1).fill(steady(0.9))
			return firing{labels: vanishes(s, "One of two GPUs disappears").identity()}
		},
		quiet: func(s *story) { vanishes(s, "A host is removed with its GPU") },
	})
	g.add(alert{
		name: absent, group: healthGroup, severity: warning, component: "monitoring", subject: aHost,
		expr:        fmt.Sprintf("count by (instance) (%s) unless on (instance) %s and on (instance) %s", missing, present, catalog.Up),
		wait:        15 * time.Minute,
		summary:     "There are no GPU metrics from " + theTarget,
		description: "It had readings for " + whole + " of the GPUs and has had none for over 15 minutes.",
		fires: func(s *story) firing {
			first := vanishes(s, "An exporter stops answering")
			first.answers(steady(1).until(5, steady(0)))
			return firing{first.only(model.InstanceLabel), 1}
		},
		quiet: func(s *story) {
			vanishes(s, "A host is removed with its exporter").answers(steady(1).until(5, gone))
		},
	})
}
