package changes

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/timespan"
)

// rolloutGap is how long a rollout can wait for a new replica to load its model.
const rolloutGap = 30 * time.Minute

// A rollout is the arrival of a variant that no replica of the pool had at that time.
type rollout struct {
	// first is the first run of the new variant.
	first *run
	// old and fresh are the unbroken times of the two variants around its start.
	old, fresh era
	// isComplete says that the new variant outlasted the old.
	isComplete bool
}

// An era is a time in which some replica always had a variant, with the runs that did.
type era struct {
	timespan.Span
	runs []*run
}

func (e era) has(r *run) bool { return slices.Contains(e.runs, r) }

// eraOf returns the era that a run belongs to. A pause ends it only if another variant ran meanwhile.
func (p *pool) eraOf(member *run) (e era) {
	for _, r := range p.runs {
		if !r.is(member.variant) {
			continue
		}
		if len(e.runs) == 0 || r.From > e.To && !slices.ContainsFunc(p.predecessors(r), e.has) {
			if e.has(member) {
				break
			}
			e = era{Span: r.Span}
		}
		e.runs, e.To = append(e.runs, r), max(e.To, r.To)
	}
	return e
}

// predecessors returns the runs that existed when r began or, if none did, those that had ended last.
func (p *pool) predecessors(r *run) []*run {
	earlier := p.runs[:slices.Index(p.runs, r)]
	var last model.Time
	for _, o := range earlier {
		last = max(last, min(o.To, r.From))
	}
	found, _ := partition(earlier, func(o *run) bool { return o.To >= last.Add(-sameMoment) })
	return found
}

func (p *pool) rollouts() (all []rollout) {
	for _, r := range p.runs {
		if r.previous == nil && r.From <= p.inner.From {
			continue
		}
		before := p.predecessors(r)
		if slices.ContainsFunc(before, func(o *run) bool { return o.is(r.variant) }) {
			continue
		}
		// Variants that start together have no order.
		before = slices.DeleteFunc(before, func(o *run) bool { return o.is(r.variant) || o != r.previous && r.From.Sub(o.From) < sameMoment })
		if len(before) > 0 {
			ro := rollout{first: r, old: p.eraOf(cmp.Or(r.previous, commonest(before))), fresh: p.eraOf(r)}
			ro.isComplete = ro.fresh.To.Sub(ro.old.To) > sameMoment
			all = append(all, ro)
		}
	}
	return all
}

// commonest returns a run of the variant that most of the runs have.
func commonest(runs []*run) *run {
	type count struct {
		run *run
		n   int
	}
	var counts []count
	for _, r := range runs {
		if i := slices.IndexFunc(counts, func(c count) bool { return c.run.is(r.variant) }); i >= 0 {
			counts[i].n++
		} else {
			counts = append(counts, count{r, 1})
		}
	}
	return slices.MaxFunc(counts, func(a, b count) int { return cmp.Compare(a.n, b.n) }).run
}

// includes reports whether an event is a step of the rollout: the start of a new replica while
// old ones are being replaced, or the removal of an old one for it.
func (r rollout) includes(e event) bool {
	switch {
	case e.kind == removed:
		hasSuccessor := slices.ContainsFunc(r.fresh.runs, func(o *run) bool { return o.From.Sub(e.at).Abs() <= rolloutGap })
		return r.old.has(e.run) && (hasSuccessor || r.isComplete && e.at >= r.first.From)
	case e.at != e.run.From || !r.fresh.has(e.run):
		return false
	case e.at.Sub(r.first.From) <= scalingGap:
		return true
	default:
		return r.isComplete && e.at.Sub(r.old.To) <= replacementGap || r.replacesOld(e.run)
	}
}

// replacesOld reports whether an old replica ended at about the time that a new one began.
func (r rollout) replacesOld(started *run) bool {
	return slices.ContainsFunc(r.old.runs, func(o *run) bool { return o.To < r.fresh.To && started.From.Sub(o.To).Abs() <= replacementGap })
}

func (p *pool) rolloutChange(r rollout, events []event) Change {
	if len(events) == 0 { // An earlier rollout has claimed them.
		events = []event{{at: r.first.From, kind: restarted, run: r.first}}
	}
	c := changeOf(Rollout, events)
	c.Settings = append(r.old.variant().differences(r.fresh.variant()), p.sizeSetting(events)...)
	c.Comparisons = p.compare(r)
	return c
}

// variant returns that of the first replica that told its settings.
func (e era) variant() variant {
	return e.runs[max(0, slices.IndexFunc(e.runs, func(r *run) bool { return r.settings != nil }))].variant
}
