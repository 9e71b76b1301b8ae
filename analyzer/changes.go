package analyzer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// changeFindings returns a finding for each rollout that made a figure worse, the latest first.
func changeFindings(m *measure.Measurement, all []changes.Change, cfg *config.Config) (findings []diagnose.Finding) {
	for _, c := range slices.Backward(all) {
		// A canary's comparison, which is the last, is the better evidence: both sides had the same hours.
		for _, comparison := range slices.Backward(c.Comparisons) {
			if slices.ContainsFunc(comparison.Effects, changes.Effect.IsWorse) {
				findings = append(findings, slowerAfterChange(m, c, comparison, cfg.For(c.ID)))
				break
			}
		}
	}
	return findings
}

func slowerAfterChange(m *measure.Measurement, c changes.Change, comparison changes.Comparison, objectives []slo.Objective) diagnose.Finding {
	worse := slices.DeleteFunc(slices.Clone(comparison.Effects), func(e changes.Effect) bool { return !e.IsWorse() })
	f := diagnose.Finding{
		ID: "slower_after_change", Kind: diagnose.Note, Deployment: c.ID, Title: "A rollout made replies slower.",
		Evidence: fmt.Sprintf("The rollout at %s UTC changed %s.", report.Time(c.Time), changes.Describe(c.Settings)),
		When:     []diagnose.Period{{Start: c.Time, End: comparison.End}},
		Advice:   "Unless that is the expected price of the change, roll it back, and then try its parts one at a time. It may hold more than the settings that the engine exports, such as another image.",
		Confirm:  "After a rollback, the report's list of changes shows the means back where they were.",
	}
	if worse[0].Figure == figure.ErrorRatio {
		f.Title = "A rollout made more requests fail."
	}
	// While old replicas serve beside the new ones, only those are to blame.
	if comparison.Design == changes.CanaryStable && comparison.End.Equal(c.Comparisons[0].End) {
		f.Replicas = c.Replicas
	}
	for _, e := range worse {
		f.Evidence += " " + describeEffect(e, comparison.Design)
	}
	if broken := brokenSince(m, c, comparison, worse, objectives); len(broken) > 0 {
		f.Kind = diagnose.Fault
		f.Evidence += " Missed since then, and not before: " + strings.Join(broken, ", ") + "."
	}
	return f
}

func describeEffect(e changes.Effect, design changes.Design) string {
	load, against := "At equal load", "before"
	if e.Matched.IsLighter {
		load = "Even at a lighter load"
	}
	if design == changes.CanaryStable {
		against = "on the old ones"
	}
	unit := e.Figure.Unit
	return fmt.Sprintf("%s, %s was %s on the new replicas and %s %s: %s, with 95%% confidence.",
		load, e.Figure.Title, report.Quantity(e.Matched.After, unit), report.Quantity(e.Matched.Before, unit), against, e.Matched.Difference(unit))
}

// brokenSince names the objectives on the worse figures that were missed after a change, and not before it.
func brokenSince(m *measure.Measurement, c changes.Change, comparison changes.Comparison, worse []changes.Effect, objectives []slo.Objective) (names []string) {
	g := m.Deployments[slices.IndexFunc(m.Deployments, func(g *measure.Group) bool { return g.Is(c.ID) })]
	before := m.Window(g, 0, max(m.Grid.Index(model.Time(c.Time.UnixMilli())), 1))
	after := m.Covering(g, timespan.Span{From: model.Time(comparison.Start.UnixMilli()), To: model.Time(comparison.End.UnixMilli())})
	isMissed := func(w *measure.Window, o slo.Objective) bool { return judge(w, o).Verdict == slo.Missed }
	for _, o := range objectives {
		isWorse := slices.ContainsFunc(worse, func(e changes.Effect) bool { return e.Figure.Signal == o.Figure.Signal })
		if isWorse && isMissed(after, o) && !isMissed(before, o) {
			names = append(names, o.Name())
		}
	}
	return names
}
