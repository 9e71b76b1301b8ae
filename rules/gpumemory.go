package rules

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

const (
	memoryLimit = 0.95
	// reserveMargin allows for what an engine holds outside its share, such as
	// the CUDA context.
	reserveMargin = 0.03
)

// reserves reads a share from a label, which PromQL cannot do, by rounding it up
// to a percent. Shares under the default change nothing, and past 96% no reading
// is clearly higher.
var reserves = []struct {
	pattern string
	share   float64
}{
	{`0[.](92[0-9]+|93)`, 0.93},
	{`0[.](93[0-9]+|94)`, 0.94},
	{`0[.](94[0-9]+|95)`, 0.95},
	{`0[.](95[0-9]+|96)`, 0.96},
	{`0[.](96[0-9]+|9[7-9].*)|1.*|None`, 1}, // With none, the KV cache grows into all free memory.,
}

// highGPUMemory fires once for a host, since tensor-parallel GPUs fill together.
func (g *generator) highGPUMemory() {
	const name = "HighGPUMemory"
	if !g.needs(name, catalog.GPUMemoryUsed, catalog.GPUMemoryTotal) {
		return
	}
	configured := float64(g.cfg.GPUs.ReservedMemory)
	reserve := cmp.Or(configured, engine.DefaultMemoryShare)
	limit := max(memoryLimit, reserve+reserveMargin)
	if limit >= 1 {
		g.silence(name, fmt.Sprintf("gpus.reserved_memory, %s, leaves no room for a reading that is clearly higher", percent(reserve)))
		return
	}
	over := fmt.Sprintf("%s > %s", figure.MemoryOfEachGPU(g.Writer), promql.Number(limit))
	quiet := func(s *story) { s.titled("Memory holds what the engine reserves").gpu(0).fill(steady(reserve + 0.01)) }
	if configured == 0 && g.Has(catalog.CacheConfig) && g.Has(catalog.OutputTokens) {
		over = all(over, fmt.Sprintf("%s > on (uuid) group_left () (%s + %g)", figure.MemoryOfEachGPU(g.Writer), g.gpuReserves(), reserveMargin))
		quiet = func(s *story) {
			r := s.serving("Memory is at 97% and vLLM says that it reserves 95%", 0)
			r.with(catalog.MemoryShareLabel, "0.95").set(catalog.CacheConfig, steady(1))
			s.gpu(0).fill(steady(0.97))
		}
	}
	g.add(alert{
		name: name, group: objectivesGroup, severity: critical, component: "gpu", subject: aHost,
		expr: promql.Max(promql.Labels{model.InstanceLabel}, over),
		wait: 5 * time.Minute, linger: 5 * time.Minute,
		summary:     "GPU memory on " + theTarget + " is nearly full",
		description: "The fullest GPU has " + percentage + " of its memory in use, clearly more than the engine reserves.",
		fires: func(s *story) firing {
			gpu := s.titled("Memory is over what the engine reserves").gpu(0)
			gpu.fill(steady((1 + limit) / 2))
			return firing{gpu.only(model.InstanceLabel), (1 + limit) / 2}
		},
		quiet: quiet,
	})
}

// gpuReserves records, by uuid, the share that vLLM says it takes.
func (g *generator) gpuReserves() string {
	settings := g.Record("deployment:booster_cache_config:info", "",
		promql.Group(g.ByDeployment().With(catalog.MemoryShareLabel), g.Series(catalog.CacheConfig, promql.Current)))
	var steps []string
	for _, r := range reserves {
		steps = append(steps, fmt.Sprintf("%g * %s", r.share, promql.Metric(settings).Matching(catalog.MemoryShareLabel, r.pattern)))
	}
	steps = append(steps, fmt.Sprintf("%g * %s", engine.DefaultMemoryShare, promql.Group(g.ByDeployment(), g.replicas())))
	shares := g.Record("deployment:booster_reserved_memory:ratio", "vLLM's --gpu-memory-utilization, rounded up, and no less than its default.",
		promql.Max(g.ByDeployment(), strings.Join(steps, " or ")))

	// An engine that restarts holds its memory before it serves its settings.
	recent := fmt.Sprintf("max_over_time(%s[1h])", shares)
	own := promql.Format("max by (uuid) (%s * on %s group_left () %s)", g.GPUOwners(), g.ByDeployment().String(), recent)
	return g.Record("uuid:booster_reserved_memory:ratio", "That of the GPU's own deployment if it is known, and otherwise the highest.",
		promql.Or(own, fmt.Sprintf("group by (uuid) (%s) * on () group_left () (max(%s) or vector(%g))", figure.MemoryOfEachGPU(g.Writer), recent, engine.DefaultMemoryShare)))
}
