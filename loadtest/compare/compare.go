// Package compare says whether two sets of runs differ by more than their noise. It matches runs
// by scenario, and holds the statistics that the gate uses too.
package compare

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
)

const (
	// Confidence is the level of each interval. It is high because a comparison shows many.
	Confidence = 0.99
	// Indifference is the share of A within which a difference does not matter.
	Indifference = 0.02
)

// Verdict says how B does against A.
type Verdict string

// The verdicts.
const (
	Same         Verdict = "same" // The whole interval is within Indifference.
	Better       Verdict = "better"
	Worse        Verdict = "worse"
	Undetermined Verdict = "undetermined"
)

// A Difference is one figure of one level on both sides.
type Difference struct {
	Level string `json:"level"`
	// Figure is its name in a report, such as "output_tokens_per_second".
	Figure string   `json:"figure"`
	A      *float64 `json:"a,omitempty"`
	B      *float64 `json:"b,omitempty"`
	// Low and High bound B less A, in the figure's unit. They are nil if the noise is unknown.
	Low     *float64 `json:"low,omitempty"`
	High    *float64 `json:"high,omitempty"`
	Verdict Verdict  `json:"verdict"`
	Basis   Basis    `json:"basis,omitempty"`
	// Reason says why there is no interval.
	Reason string `json:"reason,omitempty"`

	figure figure.Figure
}

// A Result is what differs between two sets of runs.
type Result struct {
	// A and B say where the runs are that were compared.
	A           []string     `json:"a"`
	B           []string     `json:"b"`
	Settings    []Setting    `json:"settings"`
	Differences []Difference `json:"differences"`
	Warnings    []string     `json:"warnings,omitempty"`
}

// Runs compares b with a, level by level. Several runs of a level on one side are repeats. With
// one on each, the noise is taken from their records. It fails if no level can be compared.
func Runs(a, b []*result.Run) (*Result, error) {
	res := &Result{Settings: []Setting{}}
	if slices.ContainsFunc(slices.Concat(a, b), func(r *result.Run) bool { return r.Simulated }) {
		res.warn("Simulated data: these figures describe no real server.")
	}
	for _, r := range b {
		if slices.ContainsFunc(a, func(other *result.Run) bool { return other.Identity() == r.Identity() }) {
			return nil, fmt.Errorf("%s is on both sides, and a run cannot be compared with itself", r.Source())
		}
	}
	levelsA, levelsB := GroupRepeats(res.sound(a)), GroupRepeats(res.sound(b))
	if len(levelsA) == 0 || len(levelsB) == 0 {
		return nil, fmt.Errorf("one side has no run to compare. %s", report.List(res.Warnings, 3))
	}
	for _, level := range levelsB {
		if match := matchFor(level[0], levelsA); match != nil {
			res.add(match, level)
		} else if len(levelsA) == 1 && len(levelsB) == 1 {
			res.warn("The two sides had different loads, so the differences need not be the server's.")
			res.add(levelsA[0], level)
		}
	}
	if len(res.Differences) == 0 {
		return nil, fmt.Errorf("no run of A matches one of B, such as %s. %s", levelsB[0][0].Source(), Nearest(levelsB[0][0], a))
	}
	for _, r := range slices.Concat(slices.Concat(levelsA...), slices.Concat(levelsB...)) {
		if !slices.Contains(res.A, r.Source()) && !slices.Contains(res.B, r.Source()) {
			res.warn("%s has no match on the other side.", r.Source())
		}
	}
	return res, nil
}

// Of returns the difference in one figure at the first level, and whether the runs give it.
func (res *Result) Of(f figure.Figure) (Difference, bool) {
	for _, d := range res.Differences {
		if d.figure == f {
			return d, true
		}
	}
	return Difference{}, false
}

// matchFor returns the level with r's scenario or, failing that, with its load.
func matchFor(r *result.Run, levels [][]*result.Run) []*result.Run {
	for _, in := range [][]trait{traits, loadTraits} {
		if i := slices.IndexFunc(levels, func(level []*result.Run) bool { return agree(in, level[0], r) }); i >= 0 {
			return levels[i]
		}
	}
	return nil
}

func (res *Result) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(res.Warnings, warning) {
		res.Warnings = append(res.Warnings, warning)
	}
}

// sound returns the runs whose figures are the server's.
func (res *Result) sound(runs []*result.Run) (sound []*result.Run) {
	for _, r := range runs {
		if reason := Flaw(r); reason != "" {
			res.warn("%s is left out: %s.", r.Source(), reason)
			continue
		}
		for _, note := range r.Caveats() {
			res.warn("%s: %s", r.Source(), note)
		}
		sound = append(sound, r)
	}
	return sound
}

func (res *Result) add(a, b []*result.Run) {
	for _, r := range a {
		res.A = append(res.A, r.Source())
	}
	for _, r := range b {
		res.B = append(res.B, r.Source())
	}
	for _, s := range append(changedTraits(a[0], b[0]), ChangedSettings(a[0], b[0])...) {
		if !slices.Contains(res.Settings, s) {
			res.Settings = append(res.Settings, s)
		}
	}
	if a[0].Tool != b[0].Tool {
		res.warn("A is from %s and B from %s. Tools differ in what they measure.", a[0].Tool, b[0].Tool)
	}
	sideA, sideB := NewSide(a), NewSide(b)
	for _, f := range Figures() {
		d := Difference{Level: ScenarioName(b[0]), Figure: f.Name, Verdict: Undetermined, figure: f}
		switch c, err := Figure(sideA, sideB, f); {
		case errors.Is(err, ErrAbsent):
			continue
		case errors.Is(err, ErrFewSamples):
			d.Reason = fmt.Sprintf("it needs %d samples in each run", result.SamplesNeeded(f))
		case err != nil:
			d.Reason = err.Error()
		default:
			d.judge(c)
		}
		res.Differences = append(res.Differences, d)
	}
}

func (d *Difference) judge(c Contrast) {
	if d.A, d.B, d.Basis, d.Reason = &c.A, &c.B, c.Basis, c.Why; c.Basis == "" {
		return
	}
	margin := c.margin()
	d.Low, d.High = new(c.B-c.A-margin), new(c.B-c.A+margin)
	switch {
	case math.Abs(c.Loss())+margin <= Indifference*c.A:
		d.Verdict = Same
	case c.Loss() > margin:
		d.Verdict = Worse
	case c.Loss() < -margin:
		d.Verdict = Better
	}
}
