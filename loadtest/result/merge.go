package result

import (
	"cmp"
	"fmt"
	"slices"
)

// MergeShards replaces the shards of each run by the whole. Percentiles come
// from the sum of the histograms.
func MergeShards(runs []*Run) ([]*Run, error) {
	var groups [][]*Run
	for _, r := range runs {
		i := -1
		if r.Shard != nil {
			i = slices.IndexFunc(groups, func(g []*Run) bool { return isSibling(g[0], r) })
		}
		if i < 0 {
			groups = append(groups, []*Run{r})
			continue
		}
		if j := slices.IndexFunc(groups[i], func(o *Run) bool { return o.Shard.Index == r.Shard.Index }); j >= 0 {
			return nil, fmt.Errorf("%s and %s are both shard %d of one run; give only one", groups[i][j].Path, r.Path, r.Shard.Index)
		}
		groups[i] = append(groups[i], r)
	}
	merged := make([]*Run, len(groups))
	for i, g := range groups {
		if merged[i] = g[0]; g[0].Shard != nil {
			merged[i] = mergeShards(g)
		}
	}
	return merged, nil
}

func isSibling(a, b *Run) bool {
	return a.Shard != nil && a.Shard.Count == b.Shard.Count && a.Shard.StartAt.Equal(b.Shard.StartAt) &&
		a.Name == b.Name && a.Scenario.Model == b.Scenario.Model
}

func mergeShards(shards []*Run) *Run {
	first := shards[0]
	whole := &Run{
		Name: first.Name, Tool: first.Tool, Path: first.Path, Scenario: first.Scenario, Simulated: first.Simulated,
		ID: first.ID, Invocation: first.Invocation, Label: first.Label, Settings: first.Settings, GoodputLimits: first.GoodputLimits,
		Failures: map[string]*Failure{}, Server: first.Server, // Each shard saw the whole server.
	}
	for _, s := range shards {
		whole.add(s)
		whole.ID, whole.recordFiles = min(whole.ID, s.ID), append(whole.recordFiles, s.recordFiles...)
		if whole.Findings == nil {
			whole.Findings = s.Findings
		}
	}
	for name, place := range whole.byName() {
		var parts []*Latency
		for _, s := range shards {
			parts = append(parts, *s.byName()[name])
		}
		*place = merge(parts)
	}
	whole.setRates()
	whole.mergeSteady(shards)
	if missing := first.Shard.Count - len(shards); missing > 0 {
		whole.Interrupted = true
		whole.Warnings = append(whole.Warnings, fmt.Sprintf("%d of %d shards are missing, so counts and rates are too low.", missing, first.Shard.Count))
	}
	return whole
}

func (r *Run) add(s *Run) {
	if r.Start.IsZero() || !s.Start.IsZero() && s.Start.Before(r.Start) {
		r.Start = s.Start
	}
	if s.End.After(r.End) {
		r.End = s.End
	}
	r.Interrupted, r.ClientLimited = r.Interrupted || s.Interrupted, cmp.Or(r.ClientLimited, s.ClientLimited)
	r.StalledSeconds = max(r.StalledSeconds, s.StalledSeconds)
	for _, w := range s.Warnings {
		if !slices.Contains(r.Warnings, w) {
			r.Warnings = append(r.Warnings, w)
		}
	}
	a, b := r.Requests, s.Requests
	r.Requests = Requests{a.OK + b.OK, plus(a.Failed, b.Failed), a.Cut + b.Cut, a.Unsent + b.Unsent, a.Good + b.Good, a.Short + b.Short, a.Estimated + b.Estimated}
	r.InputTokens, r.OutputTokens = plus(r.InputTokens, s.InputTokens), plus(r.OutputTokens, s.OutputTokens)
	r.CachedTokens, r.SendRate = plus(r.CachedTokens, s.CachedTokens), plus(r.SendRate, s.SendRate)
	for d, n := range s.Doubts {
		r.Doubts = addDoubts(r.Doubts, d, n)
	}
	for cause, f := range s.Failures {
		if r.Failures[cause] == nil {
			r.Failures[cause] = &Failure{Example: f.Example}
		}
		r.Failures[cause].Count += f.Count
	}
}

func plus[T int | int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}
