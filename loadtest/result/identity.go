package result

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Identity is the same for a run and its copies. A run without an ID is known by its figures,
// which no two measurements share to the last digit.
func (r *Run) Identity() string {
	if r.ID != "" {
		return r.ID
	}
	figures := Run{
		Tool: r.Tool, Start: r.Start, DurationSeconds: r.DurationSeconds, Requests: Requests{OK: r.Requests.OK, Failed: r.Requests.Failed},
		OutputRate: r.OutputRate, TotalRate: r.TotalRate, PerGPU: r.PerGPU, Latencies: r.Latencies, Scenario: r.Scenario,
	}
	text, err := json.Marshal(figures)
	if err != nil {
		return r.Path + " " + r.Name
	}
	return string(text)
}

// SetLabel puts a name for the server or the experiment before that of the run's level.
func (r *Run) SetLabel(label string) {
	if label != "" {
		r.Name, r.Label = label+" "+r.Name, strings.TrimSpace(label+" "+r.Label)
	}
}

// Distinguish gives distinct names to runs that share one, from what tells them apart: their
// folders, their engines, their work or their times. Failing all that, it numbers them.
func Distinguish(runs []*Run) {
	for _, describe := range []func([]*Run) []string{
		folders, changedSettings,
		each(func(r *Run) string { return shortModel(r.Scenario.Model) }),
		each(func(r *Run) string { return r.Scenario.Workload }),
		each(func(r *Run) string { return r.Scenario.Routing }),
		each(func(r *Run) string { return fmt.Sprintf("%d/%d", r.Scenario.InputTokens, r.Scenario.OutputTokens) }),
		each(invocationTime),
	} {
		// A run of ours is labelled with its kin even if no other has its level.
		byName := groupBy(runs, func(r *Run) string { return r.Name })
		kin := slices.DeleteFunc(slices.Clone(runs), func(r *Run) bool {
			return len(byName.members[r.Name]) == 1 && (r.Tool != Tool || r.Label != "")
		})
		if labels := describe(kin); tellApart(kin, labels) {
			for i, r := range kin {
				r.SetLabel(labels[i])
			}
		}
	}
	for name, namesakes := range groupBy(runs, func(r *Run) string { return r.Name }).members {
		for i, r := range namesakes {
			if len(namesakes) > 1 {
				r.Name = fmt.Sprintf("%s #%d", name, i+1)
			}
		}
	}
}

// tellApart reports whether two runs of one name have different labels.
func tellApart(runs []*Run, labels []string) bool {
	seen := map[string]string{}
	for i, r := range runs {
		if label, isSeen := seen[r.Name]; isSeen && label != labels[i] {
			return true
		}
		seen[r.Name] = labels[i]
	}
	return false
}

func each(describe func(*Run) string) func([]*Run) []string {
	return func(runs []*Run) (labels []string) {
		for _, r := range runs {
			labels = append(labels, describe(r))
		}
		return labels
	}
}

func invocationTime(r *Run) string {
	if r.Invocation.IsZero() {
		return ""
	}
	return r.Invocation.UTC().Format("Jan 2 " + time.TimeOnly)
}

// folders returns the folder of each run, less the beginning that all share.
func folders(runs []*Run) []string {
	paths := each(func(r *Run) string { return filepath.ToSlash(filepath.Dir(r.Path)) })(runs)
	for len(paths) > 0 {
		first, _, isNested := strings.Cut(paths[0], "/")
		if !isNested || slices.ContainsFunc(paths, func(p string) bool { return !strings.HasPrefix(p, first+"/") }) {
			break
		}
		for i := range paths {
			paths[i] = paths[i][len(first)+1:]
		}
	}
	return paths
}

// changedSettings returns each run's value of the first of the engine's settings that tells any apart.
func changedSettings(runs []*Run) []string {
	names := map[string]string{}
	for _, r := range runs {
		maps.Copy(names, r.Settings)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		labels := each(func(r *Run) string {
			if value, isSet := r.Settings[name]; isSet {
				return name + "=" + value
			}
			return ""
		})(runs)
		if tellApart(runs, labels) {
			return labels
		}
	}
	return make([]string, len(runs))
}

// Source says where a user finds the run.
func (r *Run) Source() string { return cmp.Or(r.Path, r.Name) }
