package result

import (
	"cmp"
	"math"
	"slices"
)

// ByTokens holds a figure for each kind of token.
type ByTokens struct {
	Input  *float64 `json:"input,omitempty"`
	Output *float64 `json:"output,omitempty"`
	Total  *float64 `json:"total,omitempty"`
}

// DivideByGPUs sets PerGPU from the rates and the scenario. A shard has none,
// since the GPUs served the other shards too.
func (r *Run) DivideByGPUs() {
	s := r.Scenario
	if r.PerGPU = (ByTokens{}); s.GPUs <= 0 || r.Shard != nil {
		return
	}
	if r.TotalRate != nil {
		r.PerGPU.Total = quotient(*r.TotalRate, float64(s.GPUs))
	}
	if r.OutputRate != nil {
		r.PerGPU.Output = quotient(*r.OutputRate, float64(cmp.Or(s.DecodeGPUs, s.GPUs)))
	}
	if r.TotalRate != nil && r.OutputRate != nil {
		r.PerGPU.Input = quotient(*r.TotalRate-*r.OutputRate, float64(cmp.Or(s.PrefillGPUs, s.GPUs)))
	}
}

// Price sets Cost from PerGPU and what one GPU costs an hour, or warns that it cannot.
func (r *Run) Price(perGPUHour float64) {
	const uncounted = "There is no cost without a count of GPUs. Give --gpu-count."
	if r.PerGPU == (ByTokens{}) && r.Scenario.GPUs == 0 && !slices.Contains(r.Warnings, uncounted) {
		r.Warnings = append(r.Warnings, uncounted)
	}
	cost := func(perSecond *float64) *float64 {
		if perSecond == nil {
			return nil
		}
		return quotient(perGPUHour, *perSecond*3600/1e6)
	}
	r.Cost = ByTokens{cost(r.PerGPU.Input), cost(r.PerGPU.Output), cost(r.PerGPU.Total)}
}

// Interactivity returns the tokens a second that one user sees: one over the
// median TPOT. It is nil if that is unknown.
func (r *Run) Interactivity() *float64 {
	if median, known := r.TPOT.Percentile(50); known && median.IsExact() {
		return quotient(1, median.Value)
	}
	return nil
}

// quotient returns a / b, or nil if that is no amount.
func quotient(a, b float64) *float64 {
	if q := a / b; q >= 0 && !math.IsInf(q, 0) {
		return &q
	}
	return nil
}
