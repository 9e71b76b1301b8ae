package measure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// A fleet folds the readings of batches into groups.
type fleet struct {
	*run
	// models are the sorted names that engines serve.
	models []string
	// parts has a place for each batch, so that sums come in a fixed order.
	parts []part
}

// A part is what one batch adds to the measurement.
type part struct {
	groups     map[owner]*Group
	simulated  bool
	duplicates int
}

// An owner is the model that a series counts for. Series that name none, on a
// target that serves several, are shared and count only in the total.
type owner struct {
	model  string
	shared bool
}

func newFleet(r *run, targets []*target) *fleet {
	return &fleet{run: r, models: modelsOf(targets), parts: make([]part, len(batches(targets)))}
}

// modelsOf returns the sorted names of the models that the targets served.
func modelsOf(targets []*target) (names []string) {
	for _, t := range targets {
		if t.isEngine() {
			names = slices.AppendSeq(names, maps.Keys(t.models()))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// models returns when the target served each model.
func (t *target) models() map[string]query.Spans {
	models := map[string]query.Spans{}
	for _, p := range t.pulses {
		if name := catalog.ModelOf(p.labels); len(p.scraped) > 0 {
			models[name] = models[name].Plus(p.scraped)
		}
	}
	return models
}

func (f *fleet) newGroup(name string) *Group {
	return &Group{Model: name, Tiles: make([]tally.Tally, f.grid.Len()), Fine: make([]tally.Tally, f.fine.Len())}
}

func (g *Group) add(o *Group) {
	g.Presence = g.plus(o.Presence)
	g.Replicas = append(g.Replicas, o.Replicas...)
	for i := range g.Tiles {
		g.Tiles[i].Add(o.Tiles[i])
	}
	for i := range g.Fine {
		g.Fine[i].Add(o.Fine[i])
	}
}

// measure reads a batch and keeps only its sums.
func (f *fleet) measure(ctx context.Context, b batch) error {
	all, err := f.read(ctx, b)
	if err != nil {
		return err
	}
	p := part{groups: map[owner]*Group{}}
	for i, d := range all {
		var twins []*readings
		for j, other := range all {
			if i != j && (sameProcess(d, other) || sameProcess(other, d)) {
				twins = append(twins, other)
			}
		}
		// Of several scrapes of one process, a tile counts the fullest and, among equals, the first.
		counts := func(tile query.Span) bool {
			own := d.scraped.Inside(tile.Widen(-d.interval)).Duration()
			return !slices.ContainsFunc(twins, func(twin *readings) bool {
				theirs := twin.scraped.Inside(tile.Widen(-d.interval)).Duration()
				return theirs > own || theirs == own && slices.Index(all, twin) < i
			})
		}
		duplicate := len(twins) > 0 && slices.Index(all, twins[0]) < i
		if duplicate {
			p.duplicates++
		}
		p.simulated = p.simulated || d.simulated
		f.fold(p.groups, d, counts, duplicate)
	}
	f.parts[b.index] = p
	return nil
}

// fold adds one target's tiles to the groups of its models.
func (f *fleet) fold(groups map[owner]*Group, d *readings, counts func(query.Span) bool, duplicate bool) {
	group := func(o owner) *Group {
		if groups[o] == nil {
			groups[o] = f.newGroup(o.model)
		}
		return groups[o]
	}
	models, replicas := d.models(), map[owner]*Replica{}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		if !d.isEngine() {
			break
		}
		replica := d.replica(name, d.presence(models[name], f.Span).withDown(d.engineDown(name)))
		if len(replica.Scraped)+len(replica.Down) == 0 {
			continue
		}
		if f.CloseUp {
			replica.Tiles = make([]tally.Tally, f.grid.Len())
		}
		g := group(owner{model: name})
		g.Presence, replicas[owner{model: name}] = g.plus(replica.Presence), replica
		if !duplicate {
			g.Replicas = append(g.Replicas, replica)
		}
	}

	f.tabulate(d).each(f.owners(d, models), counts, func(o owner, tile int, t tally.Tally) {
		group(o).Tiles[tile].Add(t)
		if replica := replicas[o]; replica != nil {
			if replica.Total.Add(t); f.CloseUp {
				replica.Tiles[tile].Add(t)
			}
		}
	})
	if f.tokensOnly {
		return
	}
	f.tabulateFine(d).each(f.owners(d, models), counts, func(o owner, tile int, t tally.Tally) {
		group(o).Fine[tile].Add(t)
	})
}

func (d *readings) replica(name string, presence Presence) *Replica {
	r := &Replica{Model: name, Labels: d.identity, Dialect: d.dialect(), Presence: presence, Settings: model.LabelSet{}}
	for _, e := range d.events {
		if e.restarted && len(presence.Scraped.Inside(query.Span{From: e.at, To: e.at.Add(d.longestPause())})) > 0 {
			r.Restarts = append(r.Restarts, e.at)
		}
	}
	for _, label := range catalog.Settings {
		if value := d.settings[label]; value != "" && value != "None" {
			r.Settings[label] = value
		}
	}
	return r
}

// An attribution says whose a series is in a tile. It returns false for a series
// of a model that the selector left out.
type attribution func(series model.LabelSet, tile query.Span) (owner, bool)

func (f *fleet) owners(d *readings, models map[string]query.Spans) attribution {
	if !d.isEngine() {
		// LMCache may know a model by its path, not by its served name.
		return func(series model.LabelSet, _ query.Span) (owner, bool) {
			metric, _ := f.names.of(series)
			switch name := catalog.ModelOf(series); {
			case len(metric.Term.Copies) > 0 && cmp.Or(series[catalog.WorkerLabel], "0") != "0" && len(d.pulses) == 1:
				return owner{}, false // Each worker has a port of its own here, and the first speaks for all.
			case slices.Contains(f.models, name):
				return owner{model: name}, true
			case len(f.models) == 1:
				return owner{model: f.models[0]}, true
			default:
				return owner{shared: true}, true
			}
		}
	}
	names := slices.Sorted(maps.Keys(models))
	return func(series model.LabelSet, tile query.Span) (owner, bool) {
		name := catalog.ModelOf(series)
		if slices.ContainsFunc(f.Engines, func(m *labels.Matcher) bool {
			value, has := series[model.LabelName(m.Name)]
			return has && string(value) != name && m.Name != string(catalog.ModelLabel) && !m.Matches(string(value))
		}) {
			return owner{}, false
		}
		if _, served := models[name]; served {
			return owner{model: name}, true
		}
		if metric, _ := f.names.of(series); name != "" && metric.Term.Dialect.IsEngine() || metric.Term.Dialect == catalog.Exporter {
			return owner{}, false
		}
		live := names
		if len(names) > 1 {
			live = slices.DeleteFunc(slices.Clone(names), func(n string) bool { return len(models[n].Inside(tile)) == 0 })
		}
		if len(live) == 1 {
			return owner{model: live[0]}, true
		}
		return owner{shared: true}, true
	}
}

func (f *fleet) finish(m *Measurement) {
	m.Total = f.newGroup("")
	owners := []owner{{shared: true}}
	for _, name := range f.models {
		owners = append(owners, owner{model: name})
	}
	for _, o := range owners {
		g := f.newGroup(o.model)
		for _, p := range f.parts {
			if p.groups[o] != nil {
				g.add(p.groups[o])
			}
		}
		for _, s := range m.Silent {
			if o.shared || slices.Equal(s.Models, []string{o.model}) {
				g.Presence = g.plus(Presence{Down: s.Down})
			}
		}
		g.findPatchy()
		m.Total.add(g)
		if len(g.Replicas) > 0 {
			m.Models = append(m.Models, g)
		}
	}
	m.Total.findPatchy()
	for _, p := range f.parts {
		m.Simulated, m.Duplicates = m.Simulated || p.simulated, m.Duplicates+p.duplicates
	}
}

// findPatchy marks the bridged gaps that a replica beside them did not bridge.
func (g *Group) findPatchy() {
	g.Patchy = slices.DeleteFunc(slices.Clone(g.Bridged), func(gap query.Span) bool {
		return gap.Duration() < time.Minute || !slices.ContainsFunc(g.Replicas, func(r *Replica) bool {
			return len(r.Scraped.Inside(gap.Widen(time.Minute))) > 0 && r.Known(gap) < gap.Duration()/2
		})
	})
}
