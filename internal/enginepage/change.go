package enginepage

import (
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// A Change holds the growth of each counter between two pages, and each gauge
// as the later page has it. The changes of an engine and of its cache's own
// pages may be concatenated.
type Change []series

// clockSlack is how far a process' start time moves, in seconds, when the
// system clock is adjusted.
const clockSlack = 5

// Since returns what changed from before to p. If any counter of a process fell,
// it restarted, and all of its counters grew from zero. So did a new series.
func (p Page) Since(before Page) Change {
	if before.started != 0 && p.started-before.started > clockSlack {
		before = Page{}
	}
	earlier := make(map[model.Fingerprint]float64, len(before.series))
	for _, s := range before.series {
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
	return change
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
	for _, s := range c {
		if s.metric.Term.Dialect.IsEngine() {
			tallies[catalog.ModelOf(s.labels)] = nil
		}
	}
	if len(tallies) > 1 {
		delete(tallies, "")
	}
	for name := range tallies {
		var (
			labels []model.LabelSet
			values []tally.Value
		)
		for _, s := range c {
			// LMCache may know the only model by its path.
			if len(tallies) == 1 || catalog.ModelOf(s.labels) == name {
				labels, values = append(labels, s.labels), append(values, tally.Value{Present: true, V: s.value, Max: s.value, Seconds: 1})
			}
		}
		tallies[name] = new(tally.NewReader(signals, labels).Read(values))
	}
	return tallies
}

// Progressed reports whether a tally of a change shows any token read or written.
func Progressed(t *tally.Tally) bool {
	return t.Counters[catalog.OutputTokens]+t.Counters[catalog.PromptTokens] > 0
}

// Pending reports whether a tally of a change ends with requests in the engine.
func Pending(t *tally.Tally) bool {
	return t.Gauges[catalog.RunningRequests].Max+t.Gauges[catalog.WaitingRequests].Max > 0
}
