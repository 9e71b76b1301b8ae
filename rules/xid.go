package rules

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// fatalXID fires for an hour after the error.
func (g *generator) fatalXID() {
	const name = "GPUFatalXID"
	if !g.Has(catalog.GPULastXID) && !g.needs(name, catalog.GPUXIDs) {
		return
	}
	var codes []string
	for _, code := range catalog.FatalXIDs {
		codes = append(codes, strconv.Itoa(code))
	}
	fatal := promql.Selector{}.OneOf(catalog.XIDLabel, codes...)

	var counted, changed string
	if g.Has(catalog.GPUXIDs) {
		recent := g.Record("gpu:booster_gpu_xids:increase1h", "", g.PerGPU(catalog.GPUXIDs, promql.Over("increase", "1h"), catalog.XIDLabel)+" > 0")
		counted = fatal.Named(recent).String()
	}
	if g.Has(catalog.GPULastXID) {
		last := g.Record("gpu:booster_gpu_last_xid:info", "dcgm-exporter's last code, as a label. It never clears, so only a change is news.",
			fmt.Sprintf("count_values by %s (%q, %s > 0)", query.ByGPU, catalog.XIDLabel, g.PerGPU(catalog.GPULastXID, promql.Current)))
		recent := slices.Concat(promql.Metric(last), fatal)
		changed = fmt.Sprintf("last_over_time(%s[1h]) unless on (uuid, xid) last_over_time(%s[6h] offset 1h)", recent, last)
	}
	reports := func(s *story, title string, code int) model.LabelSet {
		gpu, text := s.titled(title).gpu(0), model.LabelValue(strconv.Itoa(code))
		if g.Has(catalog.GPUXIDs) {
			gpu.with(catalog.XIDLabel, text).set(catalog.GPUXIDs, steady(0).until(20, steady(1)))
		} else {
			gpu.set(catalog.GPULastXID, steady(0).until(20, steady(float64(code))))
		}
		return gpu.identity().Merge(model.LabelSet{catalog.XIDLabel: text})
	}
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "gpu", subject: aHost, isSymptom: true,
		expr:        promql.First(query.OnGPU.With(catalog.XIDLabel), counted, changed),
		summary:     theGPU + " reported XID {{ $labels.xid }}",
		description: "In the last hour the driver reported an error on {{ $labels.uuid }} that calls for a reset, a reboot or a look at the hardware.",
		fires:       func(s *story) firing { return firing{labels: reports(s, "A GPU falls off the bus", 79)} },
		quiet:       func(s *story) { reports(s, "A program reads a bad address", 31) },
	})
}
