package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
)

// rate15m is long enough that a few requests do not change which source speaks.
var rate15m = query.Over("rate", "15m")

// tapSeesAll has a series for each model whose taps may speak for it.
func (g *generator) tapSeesAll() string {
	return g.record("model:booster_tap_sees_all:info", "The models whose traffic passes through taps. Their failures are counted there.",
		query.Aggregate("group", query.ModelLabels, fmt.Sprintf("%s > 0 unless %s",
			perModel(g.Series(catalog.TapRequests, rate15m)), g.Untapped(rate15m, number(query.ShortTapCoverage)))))
}

// tapTimesAll has a series for each model whose taps may speak for a latency.
func (g *generator) tapTimesAll(latency *catalog.Signal) string {
	timed := query.TimedBy(latency)
	return g.record(fmt.Sprintf("model:booster_%s_of_all:info", timed.Name), fmt.Sprintf("The models that have %s for their whole traffic.", timed.Title),
		fmt.Sprintf("%s and %s > 0 unless %s", g.tapSeesAll(), perModel(g.Count(timed, rate15m)), g.Untimed(timed, rate15m, number(query.ShortTapCoverage))))
}

// tapDown tells a tap's own failure from that of a pod or host that it shares
// with its engine: then as many replicas as taps are down.
func (g *generator) tapDown() {
	const name = "TapDown"
	if !g.needs(name, catalog.TapServed) || !g.needsTargets(name) {
		return
	}
	known := query.Aggregate("group", query.ReplicaLabels, g.Series(catalog.TapServed, query.Over("last_over_time", "1d")))
	down := g.record("tap:booster_tap_down:info", "The taps that answered in the last day, and do not now.",
		fmt.Sprintf("%s and on (job, instance) %s == 0", known, g.ofTargets(catalog.Up)))
	stops := func(s *story) replica {
		tap := s.replica("", 1)
		tap.set(catalog.TapServed, rising(600).until(5, gone))
		tap.answers(steady(1).until(5, steady(0)))
		return tap
	}
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "tap",
		expr: fmt.Sprintf("%s and on (%s) (%s > %s and %s > 0)",
			down, query.ModelLabels, perModel(down), perModel("1 - "+g.replicaUp()), perModel(g.replicaUp())),
		wait:        2 * time.Minute,
		summary:     "A tap of " + theModel + " is down while its engine is up",
		description: theTarget + " has not answered a scrape for over 2 minutes. Clients that are sent to this tap may get no answer.",
		fires: func(s *story) firing {
			s.serving("A tap stops answering", 0)
			return firing{stops(s).identity(), 1}
		},
		quiet: func(s *story) {
			r := s.replica("One of two pods stops, with its engine and its tap", 0)
			r.set(catalog.OutputTokens, rising(6000).until(5, gone))
			r.answers(steady(1).until(5, steady(0)))
			stops(s)
			s.serving("", 2)
		},
	})
}

// clientsGivingUp stands in for an objective on abandoned requests. People often
// stop an answer that has begun, so it counts only the clients that got nothing.
func (g *generator) clientsGivingUp() {
	const name, limit = "ClientsGivingUp", 0.05
	goals := g.distinct(func(list []slo.Objective) []slo.Objective {
		if slices.ContainsFunc(list, budgeted(catalog.AbandonedRatio)) {
			return nil
		}
		return []slo.Objective{{Figure: catalog.RequestAbandonedRatio, Comparison: slo.AtMost, Target: limit}}
	})
	if len(goals) == 0 || !g.needs(name, catalog.OutputTokens, catalog.TapRequests) {
		return
	}
	o, early := goals[0], g.Writer
	early.Engines = early.Engines.OneOf(catalog.OutcomeLabel, string(catalog.OutcomeAbandonedBefore))
	left := g.record("model:booster_tap_abandoned_early:rate15m", "Requests whose client hung up before the first token.", perModel(early.Series(catalog.TapRequests, rate15m)))
	requests := g.record("model:booster_tap_requests:rate15m", "", perModel(g.Series(catalog.TapRequests, rate15m)))
	play := func(s *story, title string, outcome catalog.Outcome) replica {
		s.models = o.models
		r := s.serving(title, 0)
		r.outcome(outcome, 120)
		r.outcome(catalog.OutcomeOK, 480)
		return r
	}
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr: all(fmt.Sprintf("%s / %s > %g", o.of(left), requests, limit), fmt.Sprintf("%s * 900 >= %d", left, minBadEvents), g.inUse(requests)),
		wait: 5 * time.Minute, linger: 5 * time.Minute,
		summary:     "Clients of " + theModel + " give up before the first token",
		description: percentage + " of the requests through its taps in the last 15 minutes were abandoned with no answer.",
		fires: func(s *story) firing {
			return firing{play(s, "A fifth of the clients time out", catalog.OutcomeAbandonedBefore).model(), 0.2}
		},
		quiet: func(s *story) { play(s, "A fifth of the clients stop an answer", catalog.OutcomeAbandonedAfter) },
	})
}

// outcome has the replica's tap count so many requests a minute with an outcome.
func (r replica) outcome(o catalog.Outcome, perMinute float64) {
	r.with(catalog.OutcomeLabel, model.LabelValue(o)).set(catalog.TapRequests, rising(perMinute))
}

// tapped has the replica's tap serve so many requests a minute, which are a
// share of those that the engine finishes.
func (r replica) tapped(perMinute, share float64) {
	r.outcome(catalog.OutcomeOK, perMinute)
	if r.story.w.Has(catalog.Requests) {
		r.set(catalog.Requests, rising(perMinute/share))
	} else {
		r.set(catalog.TapTokens, rising(servedTokens*share))
	}
}
