package stack

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/report"
	"gpubooster/internal/sim"
	"gpubooster/internal/slo"
	"gpubooster/tune"
)

// surgeObjectives are looser than the defaults, since the prompt of one long document takes over a second.
var surgeObjectives = []slo.Objective{
	{Figure: figure.Percentile(catalog.TTFT, 95), Comparison: slo.AtMost, Target: 5},
	{Figure: figure.Percentile(catalog.ITL, 95), Comparison: slo.AtMost, Target: 0.1},
}

// A Cure is the tuning of a simulated fleet for its incident, and that incident played again.
type Cure struct {
	*tune.Result
	before, after sim.Truth
}

// CureIncident tunes a replica for the first surge of a scenario on a virtual clock, and then
// plays the surge with both settings.
func CureIncident(ctx context.Context, day sim.Scenario) (_ *Cure, err error) {
	const margin = 5 * time.Minute
	surge, config := day.Surges[0], day.Replicas[0].Config
	usualRate := day.Load(surge.From)
	bench := tune.VirtualBench{
		Server: forecast.Server{Settings: config.Scheduling(), Engines: 1, TensorParallel: config.TensorParallelSize, MemoryShare: config.GPUMemoryUtilization},
		Costs:  config.Costs(), Traffic: trafficOf(day.Workload), Objectives: surgeObjectives,
	}
	documents := trafficOf(surge.Workload)
	bench.Traffic.Others = forecast.Others{Share: surge.Rate / (surge.Rate + usualRate), Prompt: documents.Prompt, Output: documents.Output}
	c := &Cure{}
	c.Result, err = tune.Search(ctx, bench, tune.Options{
		Objectives: surgeObjectives, MaxStarts: 2, LeastSeconds: 120, Space: tune.Space{AllowsLossy: true}, Logger: slog.New(slog.DiscardHandler),
	}, nil)
	if err != nil {
		return nil, err
	}

	incident := day
	incident.Duration, incident.Load, incident.Replicas = surge.For+2*margin, sim.ConstantLoad(usualRate), slices.Clone(day.Replicas)
	surge.From = margin
	incident.Surges = []sim.Surge{surge}
	ignore := func(sim.Scrape) error { return nil }
	if c.before, err = sim.Play(ctx, incident, ignore); err != nil {
		return nil, err
	}
	for i := range incident.Replicas {
		adopt(&incident.Replicas[i].Config, c.Best.Server)
	}
	c.after, err = sim.Play(ctx, incident, ignore)
	return c, err
}

func trafficOf(w sim.Workload) forecast.Traffic {
	lengths := func(l sim.Lengths) forecast.Lengths {
		return forecast.Lengths{Mean: float64(l.Median) * math.Exp(l.Spread*l.Spread/2), Spread: l.Spread}
	}
	t := forecast.Traffic{Prompt: lengths(w.Prompt), Output: lengths(w.Output)}
	shared := w.SharedShare * float64(w.PrefixTokens)
	t.Prompt.Mean, t.Prompt.Spread = t.Prompt.Mean+shared, t.Prompt.Spread*t.Prompt.Mean/(t.Prompt.Mean+shared)
	t.Reuse = shared / t.Prompt.Mean
	return t
}

func adopt(c *sim.Config, tuned forecast.Server) {
	c.MaxNumSeqs, c.MaxNumBatchedTokens, c.LongPrefillTokenThreshold = tuned.MaxSequences, tuned.MaxBatchedTokens, tuned.LongPrefillThreshold
	if c.GPUMemoryUtilization = tuned.MemoryShare; tuned.HasByteKV {
		c.KVCacheDType = sim.KVCacheFP8
	}
}

// Document implements report.Subject.
func (c *Cure) Document() report.Document {
	table := report.Table{Columns: []report.Column{
		{Title: "Settings"}, {Title: "TTFT p95", Numeric: true}, {Title: "ITL p95", Numeric: true}, {Title: "Preemptions", Numeric: true},
	}}
	for i, played := range []sim.Truth{c.before, c.after} {
		ttft, _ := played.TTFT.Quantile(0.95)
		itl, _ := played.ITL.Quantile(0.95)
		table.Rows = append(table.Rows, report.Cells([]string{"As they were", "Tuned"}[i],
			report.Quantity(ttft.Seconds(), catalog.Seconds), report.Quantity(itl.Seconds(), catalog.Seconds), report.Number(float64(played.Preemptions))))
	}
	d := c.Result.Document()
	d.Subtitle = fmt.Sprintf("One replica in the incident's traffic, for TTFT p95 %s and ITL p95 %s", report.Target(surgeObjectives[0]), report.Target(surgeObjectives[1]))
	d.Sections = append(d.Sections, report.Section{Title: "The same incident again", Blocks: []report.Block{table}})
	return d
}
