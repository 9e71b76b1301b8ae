package compare

import (
	"cmp"
	"fmt"
	"maps"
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
	// format puts the value into a scenario's name, unless it is empty.
	format string
	// value gives "" for unknown, which matches only itself.
	value func(*result.Run) string
	// near, if set, may find two different values alike.
	near func(a, b *result.Run) bool
}

// serverTraits say what was tested, and loadTraits with what.
var (
	serverTraits = []trait{
		{name: "model", format: "%s", value: func(r *result.Run) string { return r.Scenario.Model }},
		{name: "engine", format: "%s", value: func(r *result.Run) string { return r.Scenario.Engine.Framework }},
		{name: "precision", format: "%s", value: func(r *result.Run) string { return r.Scenario.Engine.Precision }},
		{name: "speculation", format: "%s", value: func(r *result.Run) string { return strings.TrimPrefix(r.Scenario.Engine.Speculation, "none") }},
		{name: "GPU", format: "%s", value: func(r *result.Run) string { return strings.ToUpper(r.Scenario.GPU) }},
		{name: "GPU count", format: "GPUs %s", value: func(r *result.Run) string { return positive(r.Scenario.GPUs) }},
		{name: "prefill GPUs", format: "%s for prefill", value: func(r *result.Run) string { return positive(r.Scenario.PrefillGPUs) }},
		{name: "routing", format: "%s", value: func(r *result.Run) string { return r.Scenario.Routing }},
		{name: "simulation", format: "%s", value: func(r *result.Run) string { return when(r.Simulated, "simulated") }},
	}
	loadTraits = []trait{
		length("input length", "%s in", func(r *result.Run) (int, *int64) { return r.Scenario.InputTokens, r.InputTokens }),
		length("output length", "%s out", func(r *result.Run) (int, *int64) { return r.Scenario.OutputTokens, r.OutputTokens }),
		{name: "concurrency", format: "concurrency %s", value: func(r *result.Run) string { return positive(r.Scenario.Concurrency) }},
		{name: "request rate", format: "%s requests/s", value: func(r *result.Run) string { return positive(r.Scenario.Rate) }},
		{name: "special workload", format: "%s", value: func(r *result.Run) string { return strings.TrimPrefix(r.Scenario.Workload, result.Synthetic) }},
		{name: "ramp-up", value: func(r *result.Run) string { return when(r.Steady != nil, "spread starts") }},
		{name: "number of requests", value: plannedRequests, near: func(a, b *result.Run) bool { return !statesLength(a) || !statesLength(b) }},
		own("duration", "%s s", func(s result.Scenario) string { return positive(s.Plan.DurationSeconds) }),
		own("warm-up", "", func(s result.Scenario) string { return positive(s.Plan.Warmup) }),
		own("arrivals", "%s", func(s result.Scenario) string { return s.Arrivals }),
		own("burst size", "bursts of %s", func(s result.Scenario) string { return positive(s.Plan.BurstSize) }),
		own("trace speed", "speed %s", func(s result.Scenario) string { return positive(s.Plan.TraceSpeed) }),
		own("API", "", func(s result.Scenario) string { return s.API }),
		own("input lengths", "inputs %s", func(s result.Scenario) string { return s.Content.InputLengths }),
		own("output lengths", "outputs %s", func(s result.Scenario) string { return s.Content.OutputLengths }),
		own("shared prefix", "%s shared", func(s result.Scenario) string { return positive(s.Content.SharedPrefix) }),
		own("number of prefixes", "", func(s result.Scenario) string { return positive(s.Content.Prefixes) }),
		own("turns", "%s turns", func(s result.Scenario) string { return positive(s.Content.Turns) }),
		own("think time", "think time %s", func(s result.Scenario) string { return s.Content.ThinkTime }),
		own("last rate", "ramp to %s", func(s result.Scenario) string { return positive(s.Plan.RampTo) }),
		own("batch size", "batches of %s", func(s result.Scenario) string { return positive(s.Content.BatchSize) }),
		own("prompt column", "", func(s result.Scenario) string { return s.Content.PromptColumn }),
		own("fields that flags replace", "", func(s result.Scenario) string { return s.Content.Overrides }),
		own("content of the file", "file %s", func(s result.Scenario) string { return s.Content.FileDigest }),
		own("extra body", "", func(s result.Scenario) string { return s.Content.ExtraBodyDigest }),
		own("reuse of prompts", "%s prompts", func(s result.Scenario) string { return when(s.Content.ReusedPrompts, "reused") }),
		own("end of replies", "", func(s result.Scenario) string { return when(s.Content.NaturalEnd, "natural") }),
	}
	traits = slices.Concat(serverTraits, loadTraits)
)

// own is a trait that only our own runs record, so that it holds only between two of them.
func own(name, format string, of func(result.Scenario) string) trait {
	return trait{
		name: name, format: format,
		value: func(r *result.Run) string { return of(r.Scenario) },
		near:  func(a, b *result.Run) bool { return a.Tool != result.Tool || b.Tool != result.Tool },
	}
}

// vllmTool always ends a run after a number of requests.
const vllmTool = "vllm"

func statesLength(r *result.Run) bool { return !r.Invocation.IsZero() || r.Tool == vllmTool }

func plannedRequests(r *result.Run) string {
	if r.Tool == vllmTool {
		return positive(r.Requests.OK + *cmp.Or(r.Requests.Failed, new(0)))
	}
	return positive(r.Scenario.Plan.Requests)
}

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func positive[T int | float64](v T) string {
	if v <= 0 {
		return ""
	}
	return strconv.FormatFloat(float64(v), 'f', -1, 64)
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

func agree(in []trait, a, b *result.Run) bool {
	return !slices.ContainsFunc(in, func(t trait) bool { return t.differs(a, b) })
}

// IsSameScenario reports whether two runs put the same load on the same kind of server.
func IsSameScenario(a, b *result.Run) bool { return agree(traits, a, b) }

// GroupRepeats gathers the runs of each scenario, in order of appearance. Copies of a run count once.
func GroupRepeats(runs []*result.Run) (groups [][]*result.Run) {
	seen := map[string]bool{}
	for _, r := range runs {
		identity := r.Identity()
		if seen[identity] {
			continue
		}
		seen[identity] = true
		if i := slices.IndexFunc(groups, func(g []*result.Run) bool { return IsSameScenario(g[0], r) }); i >= 0 {
			groups[i] = append(groups[i], r)
		} else {
			groups = append(groups, []*result.Run{r})
		}
	}
	return groups
}

// ScenarioName describes a run's server and load.
func ScenarioName(r *result.Run) string { return nameBy(traits, r) }

func nameBy(in []trait, r *result.Run) string {
	var parts []string
	for _, t := range in {
		if v := t.value(r); v != "" && t.format != "" {
			parts = append(parts, fmt.Sprintf(t.format, v))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), r.Name)
}

// A Setting is one thing that differs between two runs. A side that does not give it is empty.
type Setting struct {
	Name string `json:"name"`
	A    string `json:"a"`
	B    string `json:"b"`
}

func changedTraits(a, b *result.Run) (all []Setting) {
	for _, t := range traits {
		if t.differs(a, b) {
			all = append(all, Setting{t.name, t.value(a), t.value(b)})
		}
	}
	return all
}

// ChangedSettings returns what the engines of two runs were known to do differently.
func ChangedSettings(a, b *result.Run) (all []Setting) {
	names := slices.Concat(slices.Collect(maps.Keys(a.Settings)), slices.Collect(maps.Keys(b.Settings)))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if a.Settings[name] != b.Settings[name] {
			all = append(all, Setting{name, a.Settings[name], b.Settings[name]})
		}
	}
	return all
}

const notGiven = "not given"

// Nearest says how the one of others that is most like r differs from it.
func Nearest(r *result.Run, others []*result.Run) string {
	best := slices.MinFunc(others, func(a, b *result.Run) int { return len(changedTraits(a, r)) - len(changedTraits(b, r)) })
	var differences []string
	for _, s := range changedTraits(best, r) {
		differences = append(differences, fmt.Sprintf("%s (%s there, %s here)", s.Name, cmp.Or(s.A, notGiven), cmp.Or(s.B, notGiven)))
	}
	return fmt.Sprintf("The nearest, %s, differs in %s.", best.Source(), report.List(differences, len(traits)))
}
