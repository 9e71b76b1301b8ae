package changes

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
)

// scalingGap is the longest pause within one step of scaling.
const scalingGap = 5 * time.Minute

// An eventKind's value is what it adds to the number of replicas.
type eventKind int

const (
	removed eventKind = iota - 1
	restarted
	added
)

// An event is one thing that happened to one replica.
type event struct {
	at   model.Time
	kind eventKind
	run  *run
	// from is the run that ended, if run began with a restart or replaced it.
	from *run
}

// events returns those of all replicas in order of time.
func (p *pool) events() (events []event) {
	for _, r := range p.runs {
		switch {
		case r.previous != nil:
			events = append(events, event{r.From, restarted, r, r.previous})
		case r.From > p.inner.From:
			events = append(events, event{r.From, added, r, nil})
		}
		if r.next == nil && r.To < p.inner.To {
			events = append(events, event{r.To, removed, r, nil})
		}
		for _, at := range r.replica.Restarts {
			isAtStart := at.Sub(r.From) < time.Minute && (r.previous != nil || r.From > p.inner.From)
			isAtEnd := r.To.Sub(at) < time.Minute && r.next != nil
			if r.From <= at && at <= r.To && !isAtStart && !isAtEnd {
				events = append(events, event{at, restarted, r, nil})
			}
		}
	}
	slices.SortStableFunc(events, byTime)
	return events
}

func byTime(a, b event) int { return cmp.Compare(a.at, b.at) }

// pairReplacements makes one restart of a replica's removal and of another's addition at about that time.
func pairReplacements(events []event) []event {
	removals, rest := partition(events, func(e event) bool { return e.kind == removed })
	for _, gone := range removals {
		i := slices.IndexFunc(rest, func(e event) bool {
			isNear := e.at.Sub(gone.at).Abs() <= replacementGap
			return e.kind == added && isNear && e.run.From > gone.run.From && e.run.To > gone.at
		})
		if i < 0 {
			rest = append(rest, gone)
		} else {
			rest[i] = event{min(gone.at, rest[i].at), restarted, rest[i].run, gone.run}
		}
	}
	slices.SortStableFunc(rest, byTime)
	return rest
}

// groupEvents joins neighbours of one kind that are at most gap apart.
func groupEvents(events []event, gap time.Duration) (groups [][]event) {
	for i, e := range events {
		if i == 0 || e.kind != events[i-1].kind || e.at.Sub(events[i-1].at) > gap {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], e)
	}
	return groups
}

// changeOf returns the change that is made of some events, which are in order.
func changeOf(kind Kind, events []event) Change {
	c := Change{Kind: kind, Time: events[0].at.Time().UTC(), End: events[len(events)-1].at.Time().UTC(), Settings: []Setting{}}
	named, _ := partition(events, func(e event) bool { return e.kind != removed })
	if len(named) == 0 {
		named = events
	}
	for _, e := range named {
		c.Replicas = append(c.Replicas, e.run.replica.Name)
	}
	slices.Sort(c.Replicas)
	c.Replicas = slices.Compact(c.Replicas)
	return c
}

// restartChange has settings if a replica came back like others of its pool, and unlike itself.
func restartChange(events []event) Change {
	c := changeOf(Restart, events)
	c.Restarts = len(events)
	for _, e := range events {
		if e.from != nil && len(c.Settings) == 0 {
			c.Settings = e.from.differences(e.run.variant)
		}
	}
	return c
}

func (p *pool) scalingChange(events []event) Change {
	c := changeOf(Scaling, events)
	c.Settings = p.sizeSetting(events)
	return c
}

// sizeSetting returns the number of replicas before and after some events, unless it is the same.
func (p *pool) sizeSetting(events []event) []Setting {
	before := p.size(events[0].at)
	after := before
	for _, e := range events {
		after += int(e.kind)
	}
	if after == before {
		return nil
	}
	return []Setting{{ReplicasSetting, strconv.Itoa(before), strconv.Itoa(max(after, 0))}}
}
