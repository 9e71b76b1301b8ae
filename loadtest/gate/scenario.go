package gate

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
)

// lengthTolerance is how far measured lengths may differ within one scenario.
// Tools draw them at random, and not all record what was asked for.
const lengthTolerance = 0.1

// A trait is one thing that two runs of a scenario share. The server's options
// are none, so that a retuned server keeps its baselines.
type trait struct {
	name string
	// format puts the value into a scenario's name.
	format string
	// value gives "" for unknown, which matches only itself.
	value func(*result.Run) string
	// near, if set, may find two different values alike.
	near func(a, b *result.Run) bool
}

var traits = []trait{
	{name: "model", format: "%s", value: func(r *result.Run) string { return r.Scenario.Model }},
	{name: "engine", format: "%s", value: func(r *result.Run) string { return r.Scenario.Engine.Framework }},
	{name: "precision", format: "%s", value: func(r *result.Run) string { return r.Scenario.Engine.Precision }},
	{name: "speculation", format: "%s", value: func(r *result.Run) string { return strings.TrimPrefix(r.Scenario.Engine.Speculation, "none") }},
	{name: "GPU", format: "%s", value: func(r *result.Run) string { return strings.ToUpper(r.Scenario.GPU) }},
	{name: "GPU count", format: "GPUs %s", value: func(r *result.Run) string { return positive(float64(r.Scenario.GPUs)) }},
	{name: "prefill GPUs", format: "%s for prefill", value: func(r *result.Run) string { return positive(float64(r.Scenario.PrefillGPUs)) }},
	length("input length", "%s in", func(r *result.Run) (int, *int64) { return r.Scenario.InputTokens, r.InputTokens }),
	length("output length", "%s out", func(r *result.Run) (int, *int64) { return r.Scenario.OutputTokens, r.OutputTokens }),
	{name: "concurrency", format: "concurrency %s", value: func(r *result.Run) string { return positive(float64(r.Scenario.Concurrency)) }},
	{name: "request rate", format: "%s requests/s", value: func(r *result.Run) string { return positive(r.Scenario.Rate) }},
	{name: "special workload", format: "%s", value: func(r *result.Run) string { return strings.TrimPrefix(r.Scenario.Workload, "synthetic") }},
	{name: "simulation", format: "%s", value: func(r *result.Run) string { return map[bool]string{true: "simulated"}[r.Simulated] }},
}

func positive(v float64) string {
	if v <= 0 {
		return ""
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// length is the trait of a length that was asked for or, failing that, measured.
func length(name, format string, of func(*result.Run) (asked int, total *int64)) trait {
	tokens := func(r *result.Run) (n float64, measured bool) {
		asked, total := of(r)
		if asked > 0 || total == nil || r.Requests.OK == 0 {
			return float64(asked), r.Scenario.LengthsMeasured
		}
		return math.Round(float64(*total) / float64(r.Requests.OK+r.Requests.Cut)), true
	}
	return trait{
		name: name, format: format,
		value: func(r *result.Run) string { n, _ := tokens(r); return positive(n) },
		near: func(a, b *result.Run) bool {
			x, xMeasured := tokens(a)
			y, yMeasured := tokens(b)
			return (xMeasured || yMeasured) && math.Abs(x-y) <= lengthTolerance*max(x, y)
		},
	}
}

func (t trait) differs(a, b *result.Run) bool {
	return t.value(a) != t.value(b) && (t.near == nil || !t.near(a, b))
}

func isSameScenario(a, b *result.Run) bool {
	return !slices.ContainsFunc(traits, func(t trait) bool { return t.differs(a, b) })
}

// groupRepeats gathers the runs of each scenario, in order of appearance.
func groupRepeats(runs []*result.Run) (groups [][]*result.Run) {
	for _, r := range runs {
		if i := slices.IndexFunc(groups, func(g []*result.Run) bool { return isSameScenario(g[0], r) }); i >= 0 {
			groups[i] = append(groups[i], r)
		} else {
			groups = append(groups, []*result.Run{r})
		}
	}
	return groups
}

func scenarioName(r *result.Run) string {
	var parts []string
	for _, t := range traits {
		if v := t.value(r); v != "" {
			parts = append(parts, fmt.Sprintf(t.format, v))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), r.Name)
}

// nearest says how the baseline most like r differs from it.
func nearest(r *result.Run, baselines []*result.Run) string {
	differences := func(b *result.Run) (all []string) {
		for _, t := range traits {
			if t.differs(r, b) {
				all = append(all, fmt.Sprintf("%s (%s there, %s here)", t.name, cmp.Or(t.value(b), "not given"), cmp.Or(t.value(r), "not given")))
			}
		}
		return all
	}
	best := slices.MinFunc(baselines, func(a, b *result.Run) int { return len(differences(a)) - len(differences(b)) })
	return fmt.Sprintf("The nearest, %s, differs in %s.", source(best), report.List(differences(best), len(traits)))
}
