// Package resultfile reads the results of load tests: ours, and those of
// EvalScope, vllm bench serve, InferenceMAX, GuideLLM, AIPerf and inference-perf.
// A file is known by its keys, which also give the units. What it lacks stays unknown.
package resultfile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gpubooster/loadtest/result"
)

const tools = "booster-loadtest, EvalScope, vllm bench serve, InferenceMAX, GuideLLM, AIPerf or inference-perf"

var errUnknown = errors.New("expected a result of " + tools + ", but found none of their keys")

// Load reads files, and folders to any depth, and merges the shards of a run. In
// a folder, JSON of any other kind is passed over, but a damaged file is an
// error, and so is a path without any result. Runs get distinct names.
func Load(paths ...string) ([]*result.Run, error) {
	sources, err := find(paths)
	if err != nil {
		return nil, err
	}
	var runs, printed []*result.Run
	fruitful := make([]bool, len(paths))
	for _, s := range sources {
		found, err := read(s.path)
		if errors.Is(err, errUnknown) && !s.named {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, i := range s.arguments {
			fruitful[i] = true
		}
		runs, printed = append(runs, found.runs...), append(printed, found.printed...)
	}
	if i := slices.Index(fruitful, false); i >= 0 {
		return nil, fmt.Errorf("%s holds no result of %s", paths[i], tools)
	}
	if runs, err = result.MergeShards(runs); err != nil {
		return nil, err
	}
	runs = appendUnseen(runs, printed)
	result.Distinguish(runs)
	return runs, nil
}

// content is what one file holds. Printed runs come from --format json, and may
// restate those of other files.
type content struct{ runs, printed []*result.Run }

func read(path string) (content, error) {
	if sum, err := recordsReader(path); err != nil {
		return content{}, err
	} else if sum != nil {
		run, err := sum(path)
		return content{runs: []*result.Run{run}}, err
	}
	f, err := open(path)
	if err != nil {
		return content{}, err
	}
	return f.content()
}

func (f *file) content() (c content, err error) {
	for _, o := range f.objects {
		switch {
		case isSummary(o):
			c.runs = append(c.runs, readSummary(o))
		case isPrinted(o):
			c.printed = append(c.printed, readPrinted(o)...)
		case isEvalScope(o):
			c.runs = append(c.runs, complete(readEvalScope(o)))
		case isVLLM(o):
			c.runs = append(c.runs, complete(readVLLM(o)))
		case isAgentic(o):
			c.runs = append(c.runs, complete(readAgentic(o)))
		case isInferencePerf(o):
			c.runs = append(c.runs, complete(readInferencePerf(o)))
		case isInferenceMAX(o):
			c.runs = append(c.runs, readInferenceMAX(o))
		case isAIPerf(o):
			c.runs = append(c.runs, complete(readAIPerf(o)))
		case isGuideLLM(o):
			for _, b := range o.objects("benchmarks") {
				c.runs = append(c.runs, complete(readGuideLLM(o, b)))
			}
		case len(c.runs)+len(c.printed) > 0:
			o.fail("expected a result like those before it")
		default:
			return c, fmt.Errorf("%s: line %d: %w", f.path, f.line(o.Index), errUnknown)
		}
		if f.err != nil {
			return c, f.err
		}
	}
	if len(c.runs)+len(c.printed) == 0 {
		return c, fmt.Errorf("%s: line 1: %w", f.path, errUnknown)
	}
	return c, nil
}

func newRun(tool, path string) *result.Run {
	return &result.Run{Name: stem(path), Tool: tool, Path: path}
}

// stem returns a file's name without its extension or, where a tool gives every
// file the same name, that of its folder.
func stem(path string) string {
	name := filepath.Base(path)
	if extension := filepath.Ext(name); strings.HasPrefix(strings.ToLower(extension), ".json") {
		name = strings.TrimSuffix(name, extension)
	}
	if slices.Contains([]string{"benchmark_summary", "benchmarks", "profile_export_aiperf", "profile_export", "metrics"}, name) {
		name = filepath.Base(filepath.Dir(absolute(path)))
	}
	return name
}

// countsTolerance is how far a tool's rate may be from its own counts without a
// warning. Tools differ a little in the time that they divide by.
const countsTolerance = 0.25

// complete adds to a run what follows from its counts and its file's name.
func complete(r *result.Run) *result.Run {
	if r.InputTokens != nil && r.OutputTokens != nil && r.DurationSeconds != nil && *r.DurationSeconds > 0 {
		counted := float64(*r.InputTokens+*r.OutputTokens) / *r.DurationSeconds
		if r.TotalRate = cmp.Or(r.TotalRate, &counted); math.Abs(*r.TotalRate-counted) > countsTolerance*counted {
			r.Warnings = append(r.Warnings, fmt.Sprintf("The file states %.0f total tokens a second, but its token counts and duration give %.0f.", *r.TotalRate, counted))
		}
	}
	if r.Requests.OK == 0 && r.Requests.Failed != nil {
		r.Latencies = result.Latencies{} // Tools write zeros.
	}
	s := &r.Scenario
	if describeFromName(s, filepath.Base(r.Path)); s.Engine.Framework != "" || s.IsDisaggregated() {
		r.Name = label(*s) // InferenceMAX's names are too long for a table.
	}
	for length, tokens := range map[*int]*int64{&s.InputTokens: r.InputTokens, &s.OutputTokens: r.OutputTokens} {
		if *length == 0 && tokens != nil && r.Requests.OK > 0 {
			*length, s.LengthsMeasured = int(math.Round(float64(*tokens)/float64(r.Requests.OK))), true
		}
	}
	r.DivideByGPUs()
	return r
}

// appendUnseen adds the printed runs that restate no other, as those of a report
// do that was saved among its own sources.
func appendUnseen(runs, printed []*result.Run) []*result.Run {
	type identity struct {
		tool                   string
		seconds, output, total float64
	}
	identify := func(r *result.Run) identity {
		return identity{r.Tool, orZero(r.DurationSeconds), orZero(r.OutputRate), orZero(r.TotalRate)}
	}
	seen := map[identity]bool{}
	for _, r := range runs {
		seen[identify(r)] = true
	}
	return append(runs, slices.DeleteFunc(printed, func(r *result.Run) bool { return seen[identify(r)] })...)
}

func orZero[T int | int64 | float64](v *T) T {
	if v == nil {
		return 0
	}
	return *v
}
