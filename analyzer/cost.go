package analyzer

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
)

// A Comparison holds the totals of an earlier range of the same length.
type Comparison struct {
	Start          time.Time `json:"start"`
	End            time.Time `json:"end"`
	EarlierSeconds float64   `json:"earlier_seconds"`
	// Missing says why there are no figures.
	Missing  string                     `json:"missing,omitempty"`
	Score    *float64                   `json:"score,omitempty"`
	Coverage float64                    `json:"coverage"`
	Figures  map[string]figure.Estimate `json:"figures,omitempty"`
	Cost     *Cost                      `json:"cost,omitempty"`
	// Models has the deployments of both ranges: those of now, and then those that are gone.
	Models []ComparedModel `json:"models,omitempty"`
}

// A ComparedModel holds a deployment's ComparedFigures in two ranges, by their names.
// A figure that a range lacks is absent.
type ComparedModel struct {
	deployment.ID
	Now  map[string]figure.Estimate `json:"now"`
	Then map[string]figure.Estimate `json:"then"`
}

// ComparedFigures are the means of latencies, which unlike percentiles are exact, and the load that they were taken at.
var ComparedFigures = []figure.Figure{
	figure.Mean(catalog.TTFT), figure.Mean(catalog.ITL), figure.Mean(catalog.E2E), figure.Mean(catalog.QueueTime), figure.Rate(catalog.Requests),
}

func compareMeans(now, then *Result) (all []ComparedModel) {
	figuresOf := func(m *Model) map[string]figure.Estimate {
		figures := map[string]figure.Estimate{}
		if m == nil {
			return figures
		}
		for _, f := range ComparedFigures {
			if value, ok := m.Figures[f.Name]; ok {
				figures[f.Name] = value
			}
		}
		return figures
	}
	for _, m := range slices.Concat(now.Models, then.Models) {
		if id := m.ID(); !slices.ContainsFunc(all, func(c ComparedModel) bool { return c.Is(id) }) {
			all = append(all, ComparedModel{id, figuresOf(now.Model(id)), figuresOf(then.Model(id))})
		}
	}
	return all
}

// Cost is what the GPUs took per million output tokens, prompts and idling
// included. It covers the time in which both GPUs and tokens were measured.
type Cost struct {
	GPUHours float64 `json:"gpu_hours"`
	// Joules is nil if power was not measured.
	Joules *float64 `json:"joules_per_million_output_tokens,omitempty"`
	// Price is in the currency of the configured price, and nil without one.
	Price *float64 `json:"price_per_million_output_tokens,omitempty"`
}

// costOf returns the cost, or else the reason that there is none.
func costOf(w *measure.Window, hourly config.Price) (_ *Cost, missing string) {
	switch {
	case len(w.M.Total.GPUs) == 0:
		return nil, "no GPU was measured; scrape booster-exporter or dcgm-exporter"
	case w.Group.GPUsLacking:
		return nil, "the GPUs of only some replicas are known; give each exporter --engine-gpus"
	case !w.Group.GPUsJoined && w.Group != w.M.Total && len(w.M.Deployments) > 1:
		return nil, "nothing says which GPUs are this model's; set gpus.engine_label, or give the exporter --engine-gpus"
	}
	var tokens, gpuSeconds, poweredTokens, joules float64
	for _, step := range w.EachStep() {
		known, t := w.Group.Known(step.Span).Seconds()/step.Span.Duration().Seconds(), &step.Tally
		power := t.Gauges[catalog.GPUPower]
		seconds := max(power.Seconds, t.Gauges[catalog.GPUUtilization].Seconds, t.Gauges[catalog.GPUMemoryUsed].Seconds)
		if known+w.Group.Off.Inside(step.Span).Duration().Seconds()/step.Span.Duration().Seconds() < mostly || seconds == 0 {
			continue
		}
		tokens, gpuSeconds = tokens+t.Counters[catalog.OutputTokens], gpuSeconds+seconds
		if power.Seconds >= mostly*seconds {
			poweredTokens, joules = poweredTokens+t.Counters[catalog.OutputTokens], joules+power.Mean()*seconds
		}
	}
	if tokens == 0 {
		return nil, "no output token was counted while GPUs were measured"
	}
	c := &Cost{GPUHours: gpuSeconds / time.Hour.Seconds()}
	if poweredTokens > 0 {
		c.Joules = new(joules / poweredTokens * 1e6)
	}
	if hourly > 0 {
		c.Price = new(c.GPUHours * float64(hourly) / tokens * 1e6)
	}
	return c, ""
}
