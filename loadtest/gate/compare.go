package gate

import (
	"errors"
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/loadtest/compare"
)

// Finding is what a comparison found.
type Finding string

// The findings. The first two pass.
const (
	WithinLimit Finding = "within_limit"
	WithinNoise Finding = "within_noise" // A little past the limit, and the repeats vary as much.
	Regressed   Finding = "regressed"
	TooNoisy    Finding = "too_noisy" // Past the limit, and too noisy to be proven or excused.
	NoData      Finding = "no_data"
)

const (
	significance = 0.05
	// Noise excuses a regression of up to twice the limit, or this if it is more.
	leastExcusable = 0.1
	// slack absorbs rounding, so that a change exactly on its limit passes.
	slack = 1e-9
)

// A Comparison sets the mean of one figure over a scenario's runs against its baselines'.
type Comparison struct {
	Name    string  `json:"name"`
	Finding Finding `json:"finding"`
	// Limit and Change are shares of the baseline.
	Limit    float64  `json:"limit"`
	Baseline *float64 `json:"baseline,omitempty"`
	Value    *float64 `json:"value,omitempty"`
	Change   *float64 `json:"change,omitempty"`
	// P is the chance that noise alone looks this much worse. It needs repeats, or the records of both runs.
	P      *float64 `json:"p,omitempty"`
	Reason string   `json:"reason,omitempty"`

	figure figure.Figure
	// unproven says that it passed, though the noise could hide a large regression.
	unproven bool
}

func (c Comparison) verdict() Verdict {
	switch c.Finding {
	case WithinLimit, WithinNoise:
		return Passed
	case Regressed:
		return Failed
	default:
		return NotJudged
	}
}

// compare returns an error for an optional figure that neither side gives, or that has too few samples.
func (r rule) compare(now, before *compare.Side) (Comparison, error) {
	c := Comparison{Name: r.figure.ShortName(), Finding: NoData, Limit: r.share, figure: r.figure}
	contrast, err := compare.Figure(before, now, r.figure)
	isOptional := errors.Is(err, compare.ErrAbsent) || errors.Is(err, compare.ErrFewSamples)
	advice := fmt.Sprintf("Measure it on both sides, or leave it out with --max-regression %s=off.", c.Name)
	switch {
	case isOptional && !r.required:
		return c, err
	case err != nil:
		c.Reason = fmt.Sprintf("It cannot be compared: %s. %s", err, advice)
	case contrast.A <= 0:
		c.Reason = "It is 0 in the baseline. " + advice
	default:
		c.weigh(contrast)
	}
	return c, nil
}

// weigh finds a regression where the change is past the limit and, if the noise is known, more than that.
func (c *Comparison) weigh(contrast compare.Contrast) {
	c.Value, c.Baseline, c.Change = &contrast.B, &contrast.A, new(contrast.B/contrast.A-1)
	loss, excusable := contrast.Loss()/contrast.A, max(2*c.Limit, leastExcusable)
	if contrast.HasNoise() {
		c.P = new(contrast.ChanceOfMoreLoss(0))
	}
	switch {
	case loss <= c.Limit+slack:
		c.Finding = WithinLimit
		c.unproven = c.P != nil && 1-contrast.ChanceOfMoreLoss(excusable*contrast.A) >= significance
	case c.P == nil || *c.P < significance:
		c.Finding = Regressed
	case contrast.Basis == compare.Batches:
		c.Finding = TooNoisy
		c.Reason = fmt.Sprintf("It varies as much within the runs (p = %.3f). Lengthen them, or add repeats.", *c.P)
	case loss <= excusable+slack:
		c.Finding = WithinNoise
		c.Reason = fmt.Sprintf("It passes because the repeats vary as much (p = %.3f). More repeats would tell.", *c.P)
	default:
		c.Finding = TooNoisy
		c.Reason = fmt.Sprintf("The repeats vary too much to prove it (p = %.3f), and noise excuses at most %s. Add repeats, or raise its --max-regression.",
			*c.P, report.Quantity(excusable, catalog.Ratio))
	}
}
