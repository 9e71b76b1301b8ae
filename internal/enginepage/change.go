package enginepage

import (
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
)

// A Change holds the growth of each counter between two pages, and each gauge
// as the later page has it. The changes of an engine and of its cache's own
// pages may be concatenated.
type Change []series

// clockSlack is how far a process' start time moves, in seconds, when the
// system clock is adjusted.
const clockSlack = 5

// maxMissed is for how many pages a counter that is missing is remembered.
const maxMissed = 60

// Since returns what changed from before to p, and the page to compare the next
// one with. If any counter of a process fell, it restarted, and all of its
// counters grew from zero. So did a new series, but not one that was only
// missing for a while: its whole past would count again.
func (p Page) Since(before Page) (Change, Page) {
	p.latestStart = max(p.started, before.latestStart, before.started)
	switch {
	case p.ReturnsToOlderProcess(before):
		before = p // Its counters hold a past that may have been counted already.
	case p.isOfOtherProcess(before):
		before = Page{}
	}
	known := slices.Concat(before.series, before.missing)
	earlier := make(map[model.Fingerprint]float64, len(known))
	for _, s := range known {
		earlier[s.labels.Fingerprint()] = s.value
	}
	restarted := map[model.Fingerprint]bool{}
	for _, s := range p.series {
		if !s.metric.Signal.IsGauge() && s.value < earlier[s.labels.Fingerprint()] {
			restarted[s.process()] = true
		}
	}
	change := slices.Clone(p.series)
	for i, s := range change {
		if !s.metric.Signal.IsGauge() && (len(restarted) == 0 || !restarted[s.process()]) {
			change[i].value -= earlier[s.labels.Fingerprint()]
		}
	}
	for _, s := range p.series {
		delete(earlier, s.labels.Fingerprint())
	}
	p.missing = nil
	for _, s := range known {
		if _, gone := earlier[s.labels.Fingerprint()]; gone && !s.metric.Signal.IsGauge() && s.missed < maxMissed && !restarted[s.process()] {
			s.missed++
			p.missing = append(p.missing, s)
		}
	}
	return change, p
}

func (p Page) isOfOtherProcess(before Page) bool {
	return p.started != 0 && before.started != 0 && math.Abs(p.started-before.started) > clockSlack
}

// ReturnsToOlderProcess reports whether p comes from another process than before, and from one that
// is no newer than all that were seen. That is no restart: the address leads to several servers in turn.
func (p Page) ReturnsToOlderProcess(before Page) bool {
	return p.isOfOtherProcess(before) && p.started <= max(before.latestStart, before.started)+clockSlack
}

// process tells apart what can restart alone on a page that gathers several
// processes: data-parallel engines, cache workers, or the replicas of Ray.
func (s series) process() model.Fingerprint {
	l := s.labels.Clone()
	maps.DeleteFunc(l, func(name model.LabelName, _ model.LabelValue) bool {
		return catalog.IsOwnLabel(name) && !slices.Contains([]model.LabelName{catalog.EngineLabel, catalog.WorkerLabel, catalog.ModelLabel}, name)
	})
	l[model.MetricNameLabel] = model.LabelValue(s.metric.Term.Dialect)
	return l.Fingerprint()
}

// ByModel tallies the change for each model that the engine's series name, or
// under "" if they name none. Each gauge counts as read for one second.
func (c Change) ByModel() map[string]*tally.Tally {
	tallies := map[string]*tally.Tally{}
	cached := map[string]bool{}
	for _, s := range c {
		if name := catalog.ModelOf(s.labels); s.metric.Term.Dialect.IsEngine() {
			tallies[name] = nil
		} else if name != "" {
			cached[name] = true
		}
	}
	if len(tallies) > 1 {
		delete(tallies, "")
	}
	for name := range tallies {
		tallies[name] = c.tally(func(s series) bool {
			// LMCache may know the only model by its path, or serve other engines' too.
			of := catalog.ModelOf(s.labels)
			return of == name || len(tallies) == 1 && (of == "" || len(cached) == 1)
		})
	}
	return tallies
}

// ByEngine tallies the change for each of a model's data-parallel engines, by rank.
func (c Change) ByEngine(modelName string) map[string]*tally.Tally {
	tallies := map[string]*tally.Tally{}
	for _, first := range c {
		rank := first.labels[catalog.EngineLabel]
		if first.metric.Signal == catalog.RunningRequests && catalog.ModelOf(first.labels) == modelName {
			tallies[string(rank)] = c.tally(func(s series) bool {
				return s.labels[catalog.EngineLabel] == rank && catalog.ModelOf(s.labels) == modelName
			})
		}
	}
	return tallies
}

func (c Change) tally(keep func(series) bool) *tally.Tally {
	var (
		labels []model.LabelSet
		values []tally.Value
	)
	for _, s := range c {
		if keep(s) {
			labels, values = append(labels, s.labels), append(values, tally.Value{Present: true, V: s.value, Max: s.value, Seconds: 1})
		}
	}
	t := tally.NewReader(signals, labels).Read(values)
	figure.Derive(&t)
	return &t
}

// Progressed reports whether a tally of a change shows any token read or written.
func Progressed(t *tally.Tally) bool {
	return t.Counters[catalog.OutputTokens]+t.Counters[catalog.PromptTokens] > 0
}

// Pending reports whether a tally of a change ends with requests in the engine.
func Pending(t *tally.Tally) bool {
	return t.Gauges[catalog.RunningRequests].Max+t.Gauges[catalog.WaitingRequests].Max > 0
}
