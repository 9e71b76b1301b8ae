// Package gate judges benchmark runs for CI: against objectives, and against
// baseline runs of the same scenario. What cannot be judged does not pass.
package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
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
	Limits    []Limit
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
}

// Refused returns the result of a gate that could not start.
func Refused(err error) *Result {
	return &Result{Verdict: NotJudged, Refusals: []string{err.Error()}}
}

// Judge checks every run against the objectives, and every scenario against its baselines.
func Judge(runs []*result.Run, opts Options) *Result {
	j := judge{Result: Result{Verdict: Passed}, opts: opts}
	if len(runs) == 0 {
		j.refuse("There is no run to judge.")
	}
	j.readOptions()
	if slices.ContainsFunc(runs, func(r *result.Run) bool { return r.Simulated }) {
		j.warn("Simulated data: these figures describe no real server.")
	}
	unused := slices.Clone(opts.Baselines)
	for _, repeats := range groupRepeats(runs) {
		j.scenario(repeats)
		unused = slices.DeleteFunc(unused, func(b *result.Run) bool { return isSameScenario(repeats[0], b) })
	}
	if len(unused) > 0 {
		j.warn("No run matches %s: %s.", report.Plural(len(unused), "baseline"), report.List(sources(unused), 3))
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

// flaw says why a run's figures are not the server's, or gives "".
func flaw(r *result.Run) string {
	switch {
	case r.Interrupted:
		return "it was stopped before its end, or lacks a shard"
	case r.ClientLimited != "":
		return "the load tester was the limit, not the server: " + r.ClientLimited
	default:
		return ""
	}
}

// baselineFlaw is stricter than flaw, since any run would beat a broken one.
func baselineFlaw(r *result.Run) string {
	switch {
	case r.StalledSeconds > 0:
		return "the server may have stalled in it"
	case r.Requests.OK == 0 && r.Requests.Failed != nil:
		return "no request succeeded in it"
	default:
		return flaw(r)
	}
}

func (j *judge) scenario(repeats []*result.Run) {
	s, refusals := Scenario{Name: scenarioName(repeats[0]), Verdict: Passed, Runs: sources(repeats)}, len(j.Refusals)
	var sound []*result.Run
	for _, r := range repeats {
		if reason := flaw(r); reason != "" {
			j.refuse("%s cannot be judged: %s. Run it again.", source(r), reason)
			continue
		}
		sound = append(sound, r)
		for _, note := range r.Caveats() {
			j.warn("%s: %s", source(r), note)
		}
		for _, o := range j.opts.Objectives(r.Scenario.Model) {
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
		j.warn("No baseline matches %s, so it was not compared (--allow-new). %s", s.Name, nearest(runs[0], j.opts.Baselines))
		return true
	case !matched:
		j.refuse("No baseline matches %s. %s For a new scenario, pass --allow-new.", s.Name, nearest(runs[0], j.opts.Baselines))
		return false
	case len(baselines) == 0:
		j.refuse("Every baseline of %s was left out. Measure a new one.", s.Name)
		return false
	}
	s.Baselines = sources(baselines)
	var unproven []string
	for _, rule := range j.rules {
		c, given := rule.compare(runs, baselines)
		if !given {
			s.Absent = append(s.Absent, c.Name)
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
		j.warn("The repeats of %s vary enough to hide a large regression in %s. Add repeats.", s.Name, report.List(unproven, 6))
	}
	return false
}

// baselinesOf returns the sound baselines of a scenario, and whether it has any at all.
func (j *judge) baselinesOf(runs []*result.Run) (sound []*result.Run, matched bool) {
	for _, b := range j.opts.Baselines {
		if !isSameScenario(runs[0], b) {
			continue
		}
		matched = true
		if reason := baselineFlaw(b); reason != "" {
			j.warn("The baseline %s was left out: %s.", source(b), reason)
			continue
		}
		if slices.ContainsFunc(runs, func(r *result.Run) bool { return source(r) == source(b) }) {
			j.warn("%s is both a run and a baseline, so it is compared with itself.", source(b))
		}
		if b.Tool != runs[0].Tool {
			j.warn("The baseline %s is from %s and the run from %s. Tools differ in what they measure.", source(b), b.Tool, runs[0].Tool)
		}
		for _, note := range b.Warnings {
			j.warn("The baseline %s: %s", source(b), note)
		}
		sound = append(sound, b)
	}
	return sound, matched
}

// source says where a user finds a run.
func source(r *result.Run) string { return cmp.Or(r.Path, r.Name) }

func sources(runs []*result.Run) (all []string) {
	for _, r := range runs {
		all = append(all, source(r))
	}
	return all
}
