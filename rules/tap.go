package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/slo"
)

var rate15m = promql.Over("rate", "15m")

// tapDown tells a tap's own failure from that of a pod or host that it shares
// with its engine: then as many replicas as taps are down.
func (g *generator) tapDown() {
	const name = "TapDown"
	if !g.needs(name, catalog.TapServed) || !g.needsTargets(name) {
		return
	}
	known := promql.Aggregate("group", g.ByReplica(), g.Series(catalog.TapServed, promql.Over("last_over_time", "1d")))
	down := g.Record("tap:booster_tap_down:info", "The taps that answered in the last day, and do not now.",
		fmt.Sprintf("%s and on %s %s == 0", known, g.OnTarget(), g.OfTargets(catalog.Up)))
	stops := func(s *story) replica {
		tap := s.replica("", 1)
		tap.set(catalog.TapServed, rising(600).until(5, gone))
		tap.answers(steady(1).until(5, steady(0)))
		return tap
	}
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "tap",
		expr: fmt.Sprintf("%s and on %s (%s > %s and %s > 0)",
			down, g.ByDeployment(), g.PerDeployment(down), g.PerDeployment("1 - "+g.ReplicaUp()), g.PerDeployment(g.ReplicaUp())),
		wait:        3 * time.Minute,
		summary:     "A tap of " + g.theDeployment() + " is down while its engine is up",
		description: g.theReplica() + " has not answered a scrape for over 2 minutes. Clients that are sent to this tap may get no answer.",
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
	rest, exist := without(g.goals(func(o slo.Objective) bool { return o.Figure == figure.AbandonedRatio && o.HasBudget() }))
	if !exist || !g.needs(name, catalog.OutputTokens, catalog.TapRequests) {
		return
	}
	left := g.Record("deployment:booster_tap_abandoned_early:rate15m", "Requests whose client hung up before the first token.", g.PerDeployment(g.Series(catalog.TapUnanswered, rate15m)))
	requests := g.Record("deployment:booster_tap_requests:rate15m", "", g.PerDeployment(g.Series(catalog.TapRequests, rate15m)))
	play := func(s *story, title string, outcome catalog.Outcome) replica {
		r := s.serving(title, 0)
		r.outcome(outcome, 120)
		r.outcome(catalog.OutcomeOK, 480)
		return r
	}
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr: all(fmt.Sprintf("%s / %s > %g", g.Among(rest, left), requests, limit), fmt.Sprintf("%s * 900 >= %d", left, minBadEvents), g.inUse(requests)),
		wait: 5 * time.Minute, linger: 5 * time.Minute,
		summary:     "Clients of " + g.theDeployment() + " give up before the first token",
		description: percentage + " of the requests through its taps in the last 15 minutes were abandoned with no answer.",
		fires: func(s *story) firing {
			return firing{play(s, "A fifth of the clients time out", catalog.OutcomeAbandonedBefore).deployment(), 0.2}
		},
		quiet: func(s *story) { play(s, "A fifth of the clients stop an answer", catalog.OutcomeAbandonedAfter) },
	})
}

// outcome has the replica's tap count so many requests a minute with an outcome.
func (r replica) outcome(o catalog.Outcome, perMinute float64) {
	r.with(catalog.OutcomeLabel, model.LabelValue(o)).set(catalog.TapRequests, rising(perMinute))
}

// tapped has the replica's tap serve so many requests a minute, which are all that the engine finishes.
func (r replica) tapped(perMinute float64) {
	r.outcome(catalog.OutcomeOK, perMinute)
	if r.story.w.Has(catalog.Requests) {
		r.set(catalog.Requests, rising(perMinute))
	} else {
		r.set(catalog.TapTokens, rising(servedTokens))
	}
}
