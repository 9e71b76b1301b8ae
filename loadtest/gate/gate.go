// Package gate judges benchmark runs for CI: against objectives, and against
// baseline runs of the same scenario. What cannot be judged does not pass.
package gate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
)

// Verdict is the outcome of the gate, or of a part of it.
type Verdict string

// The verdicts.
const (
	Passed    Verdict = "passed"
	NotJudged Verdict = "not_judged"
	Failed    Verdict = "failed"
)

// and joins two verdicts. A proven failure stands whatever else is unknown.
func (v Verdict) and(other Verdict) Verdict {
	if v == Failed || other == Passed {
		return v
	}
	return other
}

// Options says what to check.
type Options struct {
	// Objectives returns those of a model.
	Objectives func(model string) []slo.Objective
	// Skip names objectives to leave out, as booster.yaml does.
	Skip []string
	// Without Baselines nothing is compared. With them every scenario needs
	// one, unless AllowNew.
	Baselines []*result.Run
	AllowNew  bool
	// AllowMissing lets a scenario of the baselines go without a run.
	AllowMissing bool
	// Repeats takes the runs of earlier invocations for repeats of the latest.
	Repeats bool
	Limits  []Limit
}

// A Result is the gate's verdict with all its reasons.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Commit  string  `json:"commit,omitempty"`
	// Refusals say what could not be judged at all, and Warnings what was let by.
	Refusals  []string   `json:"refusals,omitempty"`
	Warnings  []string   `json:"warnings,omitempty"`
	Scenarios []Scenario `json:"scenarios,omitempty"`
}

// A Scenario holds the checks of the runs that repeat one benchmark.
type Scenario struct {
	Name        string       `json:"name"`
	Verdict     Verdict      `json:"verdict"`
	Runs        []string     `json:"runs"`
	Baselines   []string     `json:"baselines,omitempty"`
	Checks      []Check      `json:"objectives,omitempty"`
	Comparisons []Comparison `json:"comparisons,omitempty"`
	// Absent names the usual figures that neither side gives.
	Absent []string `json:"not_compared,omitempty"`
	// FewSamples names the usual percentiles that a run is too short for.
	FewSamples []string `json:"too_few_samples,omitempty"`
	// Settings are those of the engine that differ: A is the baseline's.
	Settings []compare.Setting `json:"settings,omitempty"`
}

// Refused returns the result of a gate that could not start.
func Refused(err error) *Result {
	return &Result{Verdict: NotJudged, Refusals: []string{err.Error()}}
}

// Judge checks every run against the objectives, and every scenario against its baselines.
func Judge(runs []*result.Run, opts Options) *Result {
	j := judge{Verdict: Passed, opts: opts}
	if len(runs) == 0 {
		j.refuse("There is no run to judge.")
	}
	j.readOptions()
	if slices.ContainsFunc(runs, func(r *result.Run) bool { return r.Simulated }) {
		j.warn("Simulated data: these figures describe no real server.")
	}
	runs, j.opts.Baselines = j.chooseRuns(runs), j.chooseBaselines()
	for _, repeats := range compare.GroupRepeats(runs) {
		j.scenario(repeats)
	}
	if len(runs) > 0 {
		j.checkMissing(runs)
	}
	return &j.Result
}

type judge struct {
	Result
	opts    Options
	skipped []figure.Figure
	rules   []rule
}

func (j *judge) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(j.Warnings, warning) {
		j.Warnings = append(j.Warnings, warning)
	}
}

func (j *judge) refuse(format string, args ...any) {
	j.Refusals, j.Verdict = append(j.Refusals, fmt.Sprintf(format, args...)), j.Verdict.and(NotJudged)
}

func (j *judge) readOptions() {
	for _, name := range j.opts.Skip {
		if f, known := figure.Named(strings.ToLower(strings.TrimSpace(name))); known {
			j.skipped = append(j.skipped, f)
		} else {
			j.refuse("--skip-objective: %q is no objective. Name it as booster.yaml does, like ttft_p95 or error_ratio.", name)
		}
	}
	if len(j.skipped) > 0 {
		j.warn("Objectives skipped on request: %s.", strings.Join(j.opts.Skip, ", "))
	}
	var off []string
	if j.rules, off = resolve(j.opts.Limits); len(off) > 0 {
		j.warn("Not compared, on request: %s.", strings.Join(off, ", "))
	}
}

// baselineFlaw is stricter than compare.Flaw, since any run would beat a broken one.
func baselineFlaw(r *result.Run) string {
	switch {
	case r.StalledSeconds > 0:
		return "the server may have stalled in it"
	case r.Requests.OK == 0 && r.Requests.Failed != nil:
		return "no request succeeded in it"
	default:
		return compare.Flaw(r)
	}
}

func (j *judge) scenario(repeats []*result.Run) {
	s, refusals := Scenario{Name: compare.ScenarioName(repeats[0]), Verdict: Passed, Runs: sources(repeats)}, len(j.Refusals)
	j.checkOneServer(repeats)
	var sound []*result.Run
	for _, r := range repeats {
		if reason := compare.Flaw(r); reason != "" {
			j.refuse("%s cannot be judged: %s. Run it again.", r.Source(), reason)
			continue
		}
		sound = append(sound, r)
		for _, note := range r.Caveats() {
			j.warn("%s: %s", r.Source(), note)
		}
		for _, o := range r.Applicable(j.opts.Objectives(r.Scenario.Model)) {
			if isGated(o) && !slices.Contains(j.skipped, o.Figure) {
				c := check(r, o)
				s.Checks, s.Verdict = append(s.Checks, c), s.Verdict.and(c.verdict())
			}
		}
	}
	isNew := len(sound) > 0 && len(j.opts.Baselines) > 0 && j.compare(&s, sound)
	if len(s.Checks)+len(s.Comparisons) == 0 && len(j.Refusals) == refusals && !isNew {
		j.refuse("Nothing was checked for %s. Set an objective, or give a --baseline.", s.Name)
	}
	if len(j.Refusals) > refusals {
		s.Verdict = s.Verdict.and(NotJudged)
	}
	j.Scenarios, j.Verdict = append(j.Scenarios, s), j.Verdict.and(s.Verdict)
}

// compare adds the comparisons of s, and reports whether it was let by as new.
func (j *judge) compare(s *Scenario, runs []*result.Run) (isNew bool) {
	baselines, matched := j.baselinesOf(runs)
	switch {
	case !matched && j.opts.AllowNew:
		j.warn("No baseline matches %s, so it was not compared (--allow-new). %s", s.Name, compare.Nearest(runs[0], j.opts.Baselines))
		return true
	case !matched:
		j.refuse("No baseline matches %s. %s For a new scenario, pass --allow-new.", s.Name, compare.Nearest(runs[0], j.opts.Baselines))
		return false
	case len(baselines) == 0:
		j.refuse("Every baseline of %s was left out. Measure a new one.", s.Name)
		return false
	}
	s.Baselines = sources(baselines)
	s.Settings = compare.ChangedSettings(baselines[0], runs[0])
	now, before := compare.NewSide(runs), compare.NewSide(baselines)
	var unproven []string
	for _, rule := range j.rules {
		if !runs[0].CanHave(rule.figure) {
			continue
		}
		c, err := rule.compare(now, before)
		if errors.Is(err, compare.ErrAbsent) {
			s.Absent = append(s.Absent, c.Name)
			continue
		} else if err != nil {
			s.FewSamples = append(s.FewSamples, c.Name)
			continue
		}
		if s.Comparisons, s.Verdict = append(s.Comparisons, c), s.Verdict.and(c.verdict()); c.unproven {
			unproven = append(unproven, c.Name)
		}
	}
	if len(s.Comparisons) == 0 {
		j.refuse("No figure of %s could be compared with its baseline.", s.Name)
	}
	if len(unproven) > 0 {
		j.warn("The figures of %s vary enough to hide a large regression in %s. Add repeats.", s.Name, report.List(unproven, 6))
	}
	return false
}

// baselinesOf returns the sound baselines of a scenario, and whether it has any at all.
func (j *judge) baselinesOf(runs []*result.Run) (sound []*result.Run, matched bool) {
	for _, b := range j.opts.Baselines {
		if !compare.IsSameScenario(runs[0], b) {
			continue
		}
		matched = true
		if reason := baselineFlaw(b); reason != "" {
			j.warn("The baseline %s was left out: %s.", b.Source(), reason)
			continue
		}
		if b.Tool != runs[0].Tool {
			j.warn("The baseline %s is from %s and the run from %s. Tools differ in what they measure.", b.Source(), b.Tool, runs[0].Tool)
		}
		for _, note := range b.Warnings {
			j.warn("The baseline %s: %s", b.Source(), note)
		}
		sound = append(sound, b)
	}
	return sound, matched
}

func sources(runs []*result.Run) (all []string) {
	for _, r := range runs {
		all = append(all, r.Source())
	}
	return all
}
