package measure

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// models returns when the target served each model.
func (t *target) models() map[string]timespan.Spans {
	models := map[string]timespan.Spans{}
	for _, p := range t.references {
		if name := catalog.ModelOf(p.labels); len(p.scraped) > 0 {
			models[name] = models[name].Plus(p.scraped)
		}
	}
	return models
}

func (r *run) newReplica(labels model.LabelSet, dialect catalog.Dialect) *Replica {
	return &Replica{Name: r.ReplicaName(labels), Labels: labels, Dialect: dialect, Revision: r.RevisionOf(labels), Steps: tally.NewColumns(r.grid.Len())}
}

// replicaOf describes a target as the replica of one of its models.
func (r *run) replicaOf(d *readings, labels model.LabelSet, modelName string, steps []tally.Tally) *Replica {
	replica := r.newReplica(labels, d.dialect())
	if d.dialect() == catalog.Exporter && labels[r.Pod] == "" {
		replica.Name = cmp.Or(d.relayedEngines(modelName), replica.Name)
	}
	replica.Presence = d.presence(d.models()[modelName], r.Span).withDown(d.engineDown(modelName))
	if first := d.scraped[0].From; first > r.Span.From {
		replica.Starting = replica.Down.Inside(timespan.Span{From: r.Span.From, To: first})
		replica.Down = replica.Down.Minus(replica.Starting).Lasting(time.Millisecond)
	}
	for i, t := range steps {
		replica.Total.Add(t)
		replica.Steps.Add(i, t)
	}
	for _, e := range d.events {
		if e.restarted && len(replica.Scraped.Inside(timespan.Span{From: e.at, To: e.at.Add(d.longestPause())})) > 0 {
			replica.Restarts = append(replica.Restarts, e.at)
		}
	}
	replica.addConfigurations(d.configurations)
	engines := map[model.LabelValue]bool{}
	for _, p := range d.references {
		engines[p.labels[catalog.EngineLabel]] = true
		replica.isLabelled = replica.isLabelled || r.PrefillLabel(p.labels) != ""
	}
	if replica.Engines, replica.looksLike = len(engines), deployment.RoleByBehaviour(&replica.Total); replica.isLabelled {
		replica.looksLike = deployment.Prefill
	}
	return replica
}

// addConfigurations keeps those that differ from the one before.
func (r *Replica) addConfigurations(more []Configuration) {
	all := slices.Concat(r.Configurations, more)
	slices.SortStableFunc(all, func(a, b Configuration) int { return cmp.Compare(a.Since, b.Since) })
	r.Configurations = slices.CompactFunc(all, func(a, b Configuration) bool { return a.Settings.Equal(b.Settings) })
}

// addReplica merges the targets of one replica: two jobs' scrapes of it, the parts into which
// a label splits it, and a pod's addresses one after the other.
func (s *sums) addReplica(key replicaKey, o *Replica) {
	r := s.replicas[key]
	if r == nil {
		s.replicas[key] = o
		return
	}
	if r.Scraped.Within(o.Scraped).Duration() > min(r.Scraped.Duration(), o.Scraped.Duration())/2 {
		s.splitBy = s.splitBy.With(conflicting(r.Labels, o.Labels)...)
	} else if len(r.Scraped) > 0 && len(o.Scraped) > 0 && r.Labels[model.InstanceLabel] != o.Labels[model.InstanceLabel] {
		r.Restarts = append(r.Restarts, max(r.Scraped[0].From, o.Scraped[0].From))
	}
	r.Presence, r.Starting = r.plus(o.Presence), r.Starting.Plus(o.Starting)
	r.Restarts = slices.CompactFunc(slices.Sorted(slices.Values(slices.Concat(r.Restarts, o.Restarts))), func(a, b model.Time) bool { return a.Sub(b).Abs() < time.Minute })
	for _, stall := range o.Stalls {
		if !slices.ContainsFunc(r.Stalls, func(own Stall) bool { return own.Engine == stall.Engine && own.Clip(stall.Span).Duration() > 0 }) {
			r.Stalls = append(r.Stalls, stall)
		}
	}
	r.Total.Add(o.Total)
	r.Steps.Merge(o.Steps)
	r.addConfigurations(o.Configurations)
	r.Engines, r.isLabelled, r.looksLike = max(r.Engines, o.Engines), r.isLabelled || o.isLabelled, cmp.Or(r.looksLike, o.looksLike)
}

// An owner is the model that a series counts for. Series that name none, on a
// target that serves several, are shared and count only in the total.
type owner struct {
	model  string
	shared bool
}

// An attribution says whose a series is in a step. It returns false for a series
// that the selector left out.
type attribution func(series model.LabelSet, step timespan.Span) (owner, bool)

func (r *run) owners(d *readings) attribution {
	if !d.isEngine() {
		return func(series model.LabelSet, _ timespan.Span) (owner, bool) {
			// If each of LMCache's workers has a port of its own, the first speaks for all.
			metric, _ := r.names.of(series)
			isLaterWorker := cmp.Or(series[catalog.WorkerLabel], "0") != "0" && len(d.references) == 1
			return owner{model: catalog.ModelOf(series)}, !isLaterWorker || !slices.Contains(metric.Term.Copies, catalog.WorkerLabel)
		}
	}
	models := d.models()
	names := slices.Sorted(maps.Keys(models))
	return func(series model.LabelSet, step timespan.Span) (owner, bool) {
		name := catalog.ModelOf(series)
		if r.leavesOut(series, name) {
			return owner{}, false
		}
		if _, isServed := models[name]; isServed {
			return owner{model: name}, true
		}
		metric, _ := r.names.of(series)
		if isOfOtherModel := name != "" && metric.Term.Dialect.IsEngine(); isOfOtherModel || metric.Term.Dialect == catalog.Exporter {
			return owner{}, false
		}
		live := names
		if len(names) > 1 {
			live = slices.DeleteFunc(slices.Clone(names), func(n string) bool { return len(models[n].Inside(step)) == 0 })
		}
		if len(live) == 1 {
			return owner{model: live[0]}, true
		}
		return owner{shared: true}, true
	}
}

// leavesOut reports whether the selector refuses a label that a series has, other than its model.
func (r *run) leavesOut(series model.LabelSet, modelName string) bool {
	return slices.ContainsFunc(r.Engines, func(m *labels.Matcher) bool {
		value, has := series[model.LabelName(m.Name)]
		isModel := m.Name == string(catalog.ModelLabel) || string(value) == modelName
		return has && !isModel && !promql.Accepts(m, value)
	})
}
