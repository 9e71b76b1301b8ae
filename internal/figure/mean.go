package figure

import (
	"errors"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// Mean returns the figure for the mean of a gauge or a histogram.
func Mean(s *catalog.Signal) Figure {
	if s.Kind == catalog.Histogram {
		return named(s, StatMean, "_mean", " mean")
	}
	return named(s, StatMean, "", "")
}

// Max returns the figure for a gauge's highest reading on one engine.
func Max(s *catalog.Signal) Figure { return named(s, StatMax, "_max", ", highest on one engine") }

// GPUMemoryUtilization is memory used over memory installed.
var GPUMemoryUtilization = Figure{Name: "gpu_memory_ratio", Title: "GPU memory", Unit: catalog.Ratio, Signal: catalog.GPUMemoryUsed, Stat: StatGPUMemory}

var errNoSum = errors.New("the histogram has no _sum series")

func meanOf(f Figure, c *Counts) (Estimate, error) {
	if err := c.needs(f.Signal); err != nil {
		return Estimate{}, err
	}
	switch f.Signal.Kind {
	case catalog.Histogram:
		h := c.Histograms[f.Signal]
		if h.Count == 0 {
			return Estimate{}, ErrNoRequests
		} else if h.Summed == 0 {
			return Estimate{}, errNoSum
		}
		return Exactly((h.Sum + c.Histograms[atPrefillPool[f.Signal]].Sum) / h.Summed), nil
	case catalog.Amount:
		return meanAmountOf(f.Signal, c)
	default:
		return Exactly(c.Gauges[f.Signal].Mean()), nil
	}
}

// meanAmountOf returns the time mean of the replicas' sum, which is zero while they are down.
func meanAmountOf(s *catalog.Signal, c *Counts) (Estimate, error) {
	var known time.Duration
	for _, step := range c.Steps {
		if known += step.Down; step.Has(s) {
			known += step.Scraped
		}
	}
	if known == 0 {
		return Estimate{}, ErrTooShort
	}
	return Exactly(c.Gauges[s].Integral / known.Seconds()), nil
}

func meanQuery(f Figure, w query.Writer, win Window) Query {
	switch s := f.Signal; {
	case s.IsGPU():
		return exactQuery(win.mean(w.MeanOfGPUs(w.PerGPU(s, promql.Current))))
	case s.Kind == catalog.Histogram:
		return exactQuery(preferTap(w, s, func(h *catalog.Signal) string {
			return promql.Ratio(w.PerDeployment(w.Sum(h, win.rate())), w.Once(w.Count(h, win.rate())))
		}))
	case s.Kind == catalog.Amount:
		return exactQuery(win.mean(w.PerDeployment(w.Series(s, promql.Current))))
	default:
		return exactQuery(win.mean(promql.Aggregate("avg", w.ByDeployment(), w.Series(s, promql.Current))))
	}
}

func maxOf(f Figure, c *Counts) (Estimate, error) {
	return Exactly(c.Gauges[f.Signal].Max), c.needs(f.Signal)
}

func maxQuery(f Figure, w query.Writer, win Window) Query {
	return exactQuery(promql.Max(w.ByDeployment(), w.Series(f.Signal, promql.Over("max_over_time", win.Length))))
}

func gpuMemoryOf(f Figure, c *Counts) (Estimate, error) {
	installed := c.Gauges[catalog.GPUMemoryTotal]
	if !c.Has(f.Signal) {
		return Estimate{}, NotExportedError{f.Signal}
	} else if installed.Integral == 0 {
		return Estimate{}, NotExportedError{catalog.GPUMemoryTotal}
	}
	return Exactly(min(c.Gauges[f.Signal].Mean()/installed.Mean(), 1)), nil
}

// MemoryOfEachGPU writes GPUMemoryUtilization for each GPU.
func MemoryOfEachGPU(w query.Writer) string {
	return w.Record("gpu:booster_gpu_memory:ratio", "Memory used over memory installed.",
		promql.Ratio(w.PerGPU(catalog.GPUMemoryUsed, promql.Current), w.PerGPU(catalog.GPUMemoryTotal, promql.Current)))
}

func gpuMemoryQuery(_ Figure, w query.Writer, win Window) Query {
	return exactQuery(win.mean(w.MeanOfGPUs(MemoryOfEachGPU(w))))
}
