package measure

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// absentees are the replicas that have no series in the range.
type absentees struct {
	// former holds a series of each replica that served in the day before it.
	former []model.LabelSet
	// silent holds the targets beside the engines that never answered in it. They have no
	// series but "up", and a replica that crashes at every start is one of them.
	silent []*Replica
}

// mostSilent bounds the queries spent on targets that never answered.
const mostSilent = 200

func (r *run) findAbsentees(ctx context.Context, targets []*target) (*absentees, error) {
	a := &absentees{}
	var names []string
	for _, m := range catalog.Metrics(catalog.OutputTokens) {
		if m.Term.Dialect != catalog.Exporter && !m.Term.Unprefixed {
			names = append(names, m.Name)
		}
	}
	found, err := r.client.Instant(ctx, over("last_over_time", r.Engines.Named(names...), deployment.Memory), r.Span.From)
	if err != nil {
		return nil, err
	}
	places, answered := map[string]promql.Selector{}, map[model.Fingerprint]bool{}
	addPlace := func(engine model.LabelSet) {
		place := r.Targets().Named(catalog.Up).Equal(deployment.Pick(engine, r.Identity.With(model.JobLabel)))
		places[place.String()] = place
	}
	for _, s := range found {
		a.former = append(a.former, s.Labels)
		addPlace(s.Labels)
	}
	for _, t := range targets {
		if answered[r.targetKey(t.identity)] = true; t.isEngine() && t.dialect() != catalog.Exporter {
			addPlace(t.identity)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(places)) {
		if err := r.findSilent(ctx, a, places[place], answered); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (r *run) targetKey(series model.LabelSet) model.Fingerprint {
	return deployment.Pick(series, r.OnTarget()).Fingerprint()
}

// findSilent adds the silent targets among the series of "up" in one job.
func (r *run) findSilent(ctx context.Context, a *absentees, up promql.Selector, seen map[model.Fingerprint]bool) error {
	all, err := r.client.LabelSets(ctx, up, r.Span)
	if err != nil {
		return err
	}
	var others []string
	for _, series := range all {
		if !seen[r.targetKey(series)] {
			others = append(others, string(series[model.InstanceLabel]))
		}
	}
	slices.Sort(others)
	for instances := range slices.Chunk(slices.Compact(others), batchSize) {
		never, err := r.client.Instant(ctx, over("max_over_time", up.OneOf(model.InstanceLabel, instances...), r.Span.Duration())+" == 0", r.Span.To)
		if err != nil {
			return err
		}
		for _, s := range never {
			if seen[r.targetKey(s.Labels)] || len(a.silent) == mostSilent {
				continue
			}
			seen[r.targetKey(s.Labels)] = true
			samples, err := r.client.Samples(ctx, promql.Metric(catalog.Up).Equal(s.Labels), r.Span)
			if err != nil {
				return err
			}
			replica := r.newReplica(s.Labels, catalog.VLLM)
			for _, series := range samples {
				replica.Starting = replica.Starting.Plus(failures(series.Points, r.interval).Inside(r.Span))
			}
			a.silent = append(a.silent, replica)
		}
	}
	return nil
}

// addAbsentees makes each silent target a replica of the deployment that it served before,
// or that its workload did. It returns those that belong to none.
func (f *fleet) addAbsentees(a *absentees) (unowned []*Replica) {
	type sibling struct {
		id     deployment.ID
		labels model.LabelSet
		like   *Replica
	}
	var siblings []sibling
	for key, r := range f.replicas {
		siblings = append(siblings, sibling{cmp.Or(f.groups[groupKey{key.deployment, false}], f.groups[groupKey{key.deployment, true}]).ID, r.Labels, r})
	}
	slices.SortFunc(siblings, func(a, b sibling) int { return cmp.Compare(a.labels.String(), b.labels.String()) })
	for _, series := range a.former {
		like := &Replica{Dialect: catalog.VLLM, isLabelled: f.PrefillLabel(series) != ""}
		if like.isLabelled {
			like.looksLike = deployment.Prefill
		}
		siblings = append(siblings, sibling{f.Of(series), series, like})
	}
	for _, r := range a.silent {
		related := slices.DeleteFunc(slices.Clone(siblings), func(s sibling) bool { return f.targetKey(s.labels) != f.targetKey(r.Labels) })
		if len(related) > 0 {
			r.Down, r.Starting = r.Starting, nil
		} else {
			related = slices.DeleteFunc(slices.Clone(siblings), func(s sibling) bool { return f.WorkloadOf(s.labels) != f.WorkloadOf(r.Labels) })
		}
		if len(related) == 0 || slices.ContainsFunc(related, func(s sibling) bool { return !s.id.Is(related[0].id) }) {
			unowned = append(unowned, r)
			continue
		}
		id, like := related[0].id, related[0].like
		if r.Dialect = like.Dialect; r.Labels[f.Pod] != "" || len(r.Down) > 0 {
			r.looksLike, r.isLabelled = like.looksLike, like.isLabelled
		}
		f.group(&f.sums, id, false)
		f.addReplica(replicaKey{id.Key(), f.ReplicaKey(r.Labels)}, r)
	}
	return unowned
}
