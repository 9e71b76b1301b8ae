// Package slo holds objectives and judges figures against them.
package slo

import (
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
)

// Comparison says on which side of its target a figure must lie.
type Comparison string

// The comparisons.
const (
	AtLeast Comparison = ">="
	AtMost  Comparison = "<="
)

// An Objective is a target for one figure.
type Objective struct {
	Figure     figure.Figure
	Comparison Comparison
	Target     float64
	// Configured is false for a default that the user did not restate.
	Configured bool
}

// Name returns the objective's name in reports and in booster.yaml.
func (o Objective) Name() string { return o.Figure.ShortName() }

// Defaults returns the objectives that hold when none are configured. They are about what clients get.
func Defaults() []Objective {
	return []Objective{
		{Figure: figure.Availability, Comparison: AtLeast, Target: 0.999},
		{Figure: figure.ErrorRatio, Comparison: AtMost, Target: 0.001},
		{Figure: figure.Percentile(catalog.TTFT, 95), Comparison: AtMost, Target: 0.2},
		{Figure: figure.Percentile(catalog.ITL, 95), Comparison: AtMost, Target: 0.05},
	}
}

// SaturatedPreset names the objectives of Saturated.
const SaturatedPreset = "saturated-8xh100"

// Saturated returns further objectives for eight H100s that are meant to be kept full.
func Saturated() []Objective {
	return []Objective{
		{Figure: figure.Throughput, Comparison: AtLeast, Target: 20_000},
		{Figure: figure.CacheHitRatio, Comparison: AtLeast, Target: 0.5},
		{Figure: figure.Mean(catalog.GPUUtilization), Comparison: AtLeast, Target: 0.9},
		{Figure: figure.GPUMemoryUtilization, Comparison: AtLeast, Target: 0.9},
	}
}

// Verdict is the outcome of judging an objective. Only Met passes.
type Verdict string

// The verdicts.
const (
	Met          Verdict = "met"
	Missed       Verdict = "missed"
	Undetermined Verdict = "undetermined" // The bounds lie on both sides of the target.
	NoData       Verdict = "no_data"
)

// slack absorbs the rounding of sums, so that a figure exactly on its target
// meets it.
const slack = 1e-9

func (o Objective) admits(v float64) bool {
	if o.Comparison == AtMost {
		return v <= o.Target*(1+slack)
	}
	return v >= o.Target*(1-slack)
}

// bounds returns the ends of e that are best and worst for o.
func (o Objective) bounds(e figure.Estimate) (best, worst float64) {
	if o.Comparison == AtMost {
		return e.Lower, e.Upper
	}
	return e.Upper, e.Lower
}

// Judge gives the verdict that e's bounds prove.
func (o Objective) Judge(e figure.Estimate) Verdict {
	best, worst := o.bounds(e)
	if o.Figure.Stat == figure.StatQuantile && o.Comparison == AtMost && !e.IsExact() && best >= o.Target*(1-slack) {
		return Missed // A bucket holds only samples above its lower edge.
	}
	switch {
	case o.admits(worst):
		return Met
	case o.admits(best):
		return Undetermined
	default:
		return Missed
	}
}

// narrowMargin is the distance from a target within which a pass is flagged.
const narrowMargin = 0.1

// IsNarrow reports whether o is met and e does not prove a margin of 10%.
func (o Objective) IsNarrow(e figure.Estimate) bool {
	_, worst := o.bounds(e)
	return o.admits(worst) && math.Abs(worst-o.Target) < narrowMargin*o.Target*(1-slack)
}

// Achievement returns how far e reaches its target, in percent: 100 on the
// target and more beyond it. It is unknown where that would divide by zero.
func (o Objective) Achievement(e figure.Estimate) (percent figure.Estimate, known bool) {
	if o.Comparison == AtLeast {
		return e.Scaled(100 / o.Target), o.Target > 0
	}
	if e.Value == 0 {
		return figure.Estimate{}, false
	}
	at := func(v float64) float64 { return 100 * o.Target / v }
	return figure.Estimate{Value: at(e.Value), Lower: at(e.Upper), Upper: at(e.Lower)}, o.Target > 0
}

// HasBudget reports whether o allows a share of bad events.
func (o Objective) HasBudget() bool {
	return o.Figure.HasEvents() && (o.Comparison == AtLeast) == (o.Figure == figure.Availability)
}

// Budget returns the share of events that may break a service objective, or 0 if o has no budget.
func (o Objective) Budget() float64 {
	switch {
	case !o.HasBudget():
		return 0
	case o.Figure.Stat == figure.StatQuantile:
		return 1 - o.Figure.Quantile
	case o.Figure == figure.Availability:
		return 1 - o.Target
	default:
		return o.Target
	}
}

// Events counts the events of an objective with a budget.
func (o Objective) Events(t *tally.Tally) figure.Events { return o.Figure.Events(t, o.Target) }
