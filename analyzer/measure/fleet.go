package measure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A fleet adds up the replicas of all batches.
type fleet struct {
	*run
	// layout has the grids.
	layout *Measurement
	// tokensOnly says that recording rules give the rest.
	tokensOnly bool
	// known holds the deployments that engines name, and pods the deployment of each of their pods.
	known []deployment.ID
	pods  map[model.LabelValue][]deployment.ID
	sums
}

// sums is what one batch or all of them counted.
type sums struct {
	// groups has apart the replicas that may be a prefill pool, which is decided when all are known.
	groups   map[groupKey]*Group
	replicas map[replicaKey]*Replica
	// unowned holds the series that belong to no one deployment. They count only in the total.
	unowned *Group
	// splitBy holds the unknown labels by which series of one replica differ.
	splitBy    promql.Labels
	simulated  bool
	duplicates int
}

type groupKey struct {
	deployment   deployment.Key
	mayBePrefill bool
}

type replicaKey struct {
	deployment deployment.Key
	replica    string
}

func newSums() sums { return sums{groups: map[groupKey]*Group{}, replicas: map[replicaKey]*Replica{}} }

func newFleet(r *run, targets []*target, tokensOnly bool) *fleet {
	f := &fleet{run: r, layout: &Measurement{Grid: r.grid, Fine: r.fine}, tokensOnly: tokensOnly, pods: map[model.LabelValue][]deployment.ID{}, sums: newSums()}
	for _, t := range targets {
		for name := range t.models() {
			if id := r.deploymentOf(t, name); t.isEngine() {
				f.known, f.pods[t.identity[r.Pod]] = withID(f.known, id), withID(f.pods[t.identity[r.Pod]], id)
			}
		}
	}
	delete(f.pods, "")
	return f
}

func withID(ids []deployment.ID, id deployment.ID) []deployment.ID {
	if slices.ContainsFunc(ids, id.Is) {
		return ids
	}
	return append(ids, id)
}

func (r *run) deploymentOf(t *target, modelName string) deployment.ID {
	return deployment.ID{Model: modelName, Labels: r.Of(t.identity).Labels}
}

// read adds the batches in their order, so that sums do not depend on which came first.
func (f *fleet) read(ctx context.Context, targets []*target) error {
	all := batches(targets)
	added := make([]chan struct{}, len(all))
	for i := range added {
		added[i] = make(chan struct{})
	}
	return inParallel(ctx, all, func(ctx context.Context, b batch) error {
		defer close(added[b.index])
		part, err := f.sumBatch(ctx, b)
		if b.index > 0 {
			<-added[b.index-1]
		}
		if err == nil {
			f.merge(part)
		}
		return err
	})
}

func (f *fleet) sumBatch(ctx context.Context, b batch) (sums, error) {
	all, err := f.readBatch(ctx, b, f.tokensOnly)
	if err != nil {
		return sums{}, err
	}
	part := newSums()
	for _, d := range all {
		scrapes := f.scrapesOf(d, all)
		if scrapes[0] != d {
			part.duplicates++
		}
		part.simulated, part.splitBy = part.simulated || d.simulated, part.splitBy.With(d.unknownLabels()...)
		if err := f.addTarget(ctx, &part, d, scrapes); err != nil {
			return sums{}, err
		}
	}
	return part, nil
}

// addTarget adds one target's steps to its replicas and their groups. scrapes are all those of
// its process, of which the first gives the labels.
func (f *fleet) addTarget(ctx context.Context, part *sums, d *readings, scrapes []*readings) error {
	counts := func(step timespan.Span) bool { return fullest(scrapes, step) == d }
	owners := f.owners(d)
	table := f.tabulate(d)
	steps := table.tally(owners, counts, !f.tokensOnly)
	var fine map[owner][]tally.Tally
	var stalls []Stall
	if !f.tokensOnly {
		fineTable := f.tabulateFine(d)
		fine = fineTable.tally(owners, counts, false)
		var err error
		if stalls, err = f.findStalls(ctx, d, table, fineTable); err != nil {
			return err
		}
	}
	models := d.models()
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if o := (owner{model: name}); d.isEngine() && steps[o] == nil {
			steps[o] = make([]tally.Tally, f.grid.Len()) // It may have been down throughout.
		}
	}
	for _, o := range slices.SortedFunc(maps.Keys(steps), func(a, b owner) int { return cmp.Compare(a.model, b.model) }) {
		own := &Group{Steps: steps[o], Fine: fine[o]}
		id, isOwned := f.deploymentOf(scrapes[0].target, o.model), !o.shared
		mayBePrefill := false
		if !d.isEngine() {
			id, isOwned = f.nearest(d.identity, o.model)
		} else if isOwned {
			replica := f.replicaOf(d, scrapes[0].identity, o.model, own.Steps)
			if len(replica.Scraped)+len(replica.Down)+len(replica.Starting) == 0 {
				continue
			}
			replica.Stalls, mayBePrefill = stalls, replica.looksLike == deployment.Prefill
			part.addReplica(replicaKey{id.Key(), f.ReplicaKey(replica.Labels)}, replica)
		}
		if isOwned {
			f.group(part, id, mayBePrefill).add(own)
		} else {
			part.unowned = cmp.Or(part.unowned, f.layout.NewGroup(deployment.ID{}))
			part.unowned.add(own)
		}
	}
	return nil
}

func (f *fleet) group(s *sums, id deployment.ID, mayBePrefill bool) *Group {
	key := groupKey{id.Key(), mayBePrefill}
	if s.groups[key] == nil {
		s.groups[key] = f.layout.NewGroup(id)
	}
	return s.groups[key]
}

func (f *fleet) merge(part sums) {
	for key, g := range part.groups {
		if f.groups[key] == nil {
			f.groups[key] = g
		} else {
			f.groups[key].add(g)
		}
	}
	for key, replica := range part.replicas {
		f.addReplica(key, replica)
	}
	if f.unowned == nil {
		f.unowned = part.unowned
	} else if part.unowned != nil {
		f.unowned.add(part.unowned)
	}
	f.simulated, f.duplicates, f.splitBy = f.simulated || part.simulated, f.duplicates+part.duplicates, f.splitBy.With(part.splitBy...)
}

// nearest returns the deployment that a tap's or a cache server's series are about. They may
// lack identity labels, and LMCache may know a model by its path or not at all.
func (f *fleet) nearest(series model.LabelSet, modelName string) (deployment.ID, bool) {
	candidates := slices.DeleteFunc(slices.Clone(f.known), func(id deployment.ID) bool { return !f.MayBelongTo(series, id) })
	for _, fits := range []func(deployment.ID) bool{
		func(id deployment.ID) bool { return id.Model == modelName },
		func(id deployment.ID) bool { return slices.ContainsFunc(f.pods[series[f.Pod]], id.Is) },
		func(id deployment.ID) bool { return id.Labels.Equal(f.Of(series).Labels) },
	} {
		if slices.ContainsFunc(candidates, fits) {
			candidates = slices.DeleteFunc(candidates, func(id deployment.ID) bool { return !fits(id) })
		}
	}
	if len(candidates) != 1 {
		return deployment.ID{}, false
	}
	return candidates[0], true
}

// deployments gives each deployment its pools and their replicas.
func (f *fleet) deployments() (all []*Group) {
	replicas := map[deployment.Key][]*Replica{}
	for key, r := range f.replicas {
		replicas[key.deployment] = append(replicas[key.deployment], r)
	}
	for _, key := range slices.Sorted(maps.Keys(replicas)) {
		id := cmp.Or(f.groups[groupKey{key, false}], f.groups[groupKey{key, true}]).ID
		d := &Group{ID: id, Replicas: replicas[key]}
		slices.SortFunc(d.Replicas, func(a, b *Replica) int {
			return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Labels.String(), b.Labels.String()))
		})
		answering := f.group(&f.sums, id, false)
		d.Pools = []*Group{answering}
		if prefill := f.groups[groupKey{key, true}]; f.assignRoles(d.Replicas) {
			prefill = f.group(&f.sums, id, true)
			prefill.Role, answering.Role = deployment.Prefill, deployment.Decode
			d.Pools = []*Group{prefill, answering}
		} else if prefill != nil {
			answering.add(prefill)
		}
		for _, pool := range d.Pools {
			pool.Replicas = slices.DeleteFunc(slices.Clone(d.Replicas), func(r *Replica) bool { return r.Role != pool.Role })
		}
		all = append(all, d)
	}
	return all
}

// assignRoles reports whether a deployment has a prefill pool beside one that answers. Without
// labels, it must have replicas that behave like each. Idle pods follow their workload.
func (f *fleet) assignRoles(replicas []*Replica) bool {
	var hasLabelled, hasDecode, hasOthers bool
	prefillWorkloads := map[deployment.Workload]bool{}
	for _, r := range replicas {
		hasLabelled, hasDecode = hasLabelled || r.isLabelled, hasDecode || r.looksLike == deployment.Decode
		if r.looksLike != deployment.Prefill {
			hasOthers = true
		} else if r.Labels[f.Pod] != "" {
			prefillWorkloads[f.WorkloadOf(r.Labels)] = true
		}
	}
	hasPrefill := slices.ContainsFunc(replicas, func(r *Replica) bool { return r.looksLike == deployment.Prefill })
	if !hasPrefill || !hasOthers || !hasLabelled && !hasDecode {
		return false
	}
	for _, r := range replicas {
		isIdlePrefill := !hasLabelled && r.Total.Counters[catalog.OutputTokens] == 0 && prefillWorkloads[f.WorkloadOf(r.Labels)]
		if r.Role = deployment.Decode; r.looksLike == deployment.Prefill || isIdlePrefill {
			r.Role = deployment.Prefill
		}
	}
	return true
}

func (f *fleet) notes() []string {
	if len(f.splitBy) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Series of one replica differ in the unknown label %s. They are taken for parts: counts are added and levels averaged. "+
		"If they are copies, drop all but one when they are scraped.", model.LabelNames(slices.Sorted(slices.Values(f.splitBy))))}
}
