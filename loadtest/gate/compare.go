package gate

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
)

// Finding is what a comparison found.
type Finding string

// The findings. The first two pass.
const (
	WithinLimit Finding = "within_limit"
	WithinNoise Finding = "within_noise" // A little past the limit, and the repeats vary as much.
	Regressed   Finding = "regressed"
	TooNoisy    Finding = "too_noisy" // Far past the limit, but the repeats vary as much.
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
	// P is the chance that noise alone looks this much worse. It needs repeats.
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

// measured returns f from each run that gives it outright, and a run that does not.
func measured(runs []*result.Run, f figure.Figure) (values []float64, lacking *result.Run) {
	for _, r := range runs {
		if e, known := r.Figure(f); known && e.IsExact() {
			values = append(values, e.Value)
		} else {
			lacking = r
		}
	}
	return values, lacking
}

// compare returns false for an optional figure that neither side gives.
func (r rule) compare(runs, baselines []*result.Run) (Comparison, bool) {
	c := Comparison{Name: r.figure.ShortName(), Finding: NoData, Limit: r.share, figure: r.figure}
	now, lacking := measured(runs, r.figure)
	before, lackingBaseline := measured(baselines, r.figure)
	advice := fmt.Sprintf("Measure it on both sides, or leave it out with --max-regression %s=off.", c.Name)
	switch {
	case len(now)+len(before) == 0 && !r.required:
		return c, false
	case lacking != nil:
		c.Reason = fmt.Sprintf("%s does not give it. %s", source(lacking), advice)
	case lackingBaseline != nil:
		c.Reason = fmt.Sprintf("The baseline %s does not give it. %s", source(lackingBaseline), advice)
	case stats.Mean(before) <= 0:
		c.Reason = "It is 0 in the baseline. " + advice
	default:
		c.weigh(stats.Sample{Xs: now}, stats.Sample{Xs: before})
	}
	return c, true
}

// weigh finds a regression where the change is past the limit and, if there are
// repeats, is more than their noise.
func (c *Comparison) weigh(now, before stats.Sample) {
	c.Value, c.Baseline = new(now.Mean()), new(before.Mean())
	c.Change = new(*c.Value / *c.Baseline - 1)
	excusable := max(2*c.Limit, leastExcusable)
	direction, worse, better := 1.0, stats.LocationGreater, stats.LocationLess
	if slices.Contains(rates, c.figure) {
		direction, worse, better = -1, better, worse
	}
	c.P = tTest(now, before, worse)
	change, percent := direction**c.Change, func(v float64) string { return report.Quantity(v, catalog.Ratio) }
	switch {
	case change <= c.Limit+slack:
		c.Finding = WithinLimit
		far := stats.Sample{}
		for _, v := range before.Xs {
			far.Xs = append(far.Xs, v*(1+direction*excusable))
		}
		p := tTest(now, far, better)
		c.unproven = p != nil && *p >= significance
	case c.P == nil || *c.P < significance:
		c.Finding = Regressed
	case change <= excusable+slack:
		c.Finding = WithinNoise
		c.Reason = fmt.Sprintf("It passes because the repeats vary as much (p = %.3f). More repeats would tell.", *c.P)
	default:
		c.Finding = TooNoisy
		c.Reason = fmt.Sprintf("The repeats vary too much to prove it (p = %.3f), and noise excuses at most %s. Add repeats, or raise its --max-regression.", *c.P, percent(excusable))
	}
}

// tTest returns the p of Welch's test. Where one side is a single run it takes
// Student's, which lends it the other's variance. Without any variance there is no test.
func tTest(a, b stats.Sample, hypothesis stats.LocationHypothesis) *float64 {
	t, err := stats.TwoSampleWelchTTest(a, b, hypothesis)
	if errors.Is(err, stats.ErrSampleSize) {
		t, err = stats.TwoSampleTTest(a, b, hypothesis)
	}
	if err != nil || math.IsNaN(t.P) {
		return nil
	}
	return &t.P
}
