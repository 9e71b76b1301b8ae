package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// needsTargets reports whether each replica is a target of its own, and
// otherwise silences the alert.
func (g *generator) needsTargets(name string) bool {
	if !g.needs(name, catalog.OutputTokens) {
		return false
	}
	if !g.ScrapesEngines() {
		g.silence(name, "the engines are seen only through booster-exporter; scrape them too")
	}
	return g.ScrapesEngines()
}

// afterLastScrape returns the wait that makes an alert fire some time after a replica last answered.
func (g *generator) afterLastScrape(d time.Duration) time.Duration {
	return max(d-g.Recent, time.Minute)
}

// ends has a replica serve for five minutes, after which its "up" goes on as given.
func (r replica) ends(up curve) replica {
	r.set(catalog.OutputTokens, rising(servedTokens).until(5, gone))
	r.answers(steady(1).until(5, up))
	return r
}

func (g *generator) engineDown() {
	const name = "EngineDown"
	if !g.needsTargets(name) {
		return
	}
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr:        g.ReplicaUp() + " == 0",
		wait:        g.afterLastScrape(4 * time.Minute),
		summary:     "A replica of " + g.theDeployment() + " is down",
		description: g.theReplica() + " has not answered a scrape for over 3 minutes.",
		fires: func(s *story) firing {
			return firing{labels: s.replica("A replica stops answering", 0).ends(steady(0)).identity()}
		},
		quiet: func(s *story) { s.replica("A pod stops and is replaced", 0).ends(steady(0).until(10, gone)) },
	})
}

func (g *generator) modelDown() {
	const name = "ModelDown"
	if !g.needsTargets(name) {
		return
	}
	downShare := g.LargerPool(fmt.Sprintf("1 - %s", promql.Aggregate("avg", g.ByPool(), g.ReplicaUp())))
	g.add(alert{
		name: name, group: healthGroup, severity: critical, component: "engine",
		expr:        fmt.Sprintf("%s or %s >= 0.5", g.Outage(), downShare),
		wait:        g.afterLastScrape(3 * time.Minute),
		summary:     "Half or more of the replicas of " + g.theDeployment() + " are down",
		description: percentage + " of the replicas of a pool do not answer scrapes, or were replaced by pods that do not start.",
		fires: func(s *story) firing {
			s.replica("The only replica is replaced by one that never answers", 0).ends(gone)
			r := s.replica("", 1)
			r.answers(gone.until(5, steady(0)))
			return firing{r.deployment(), 1}
		},
		quiet: func(s *story) {
			s.replica("One of three replicas stops answering", 0).ends(steady(0))
			s.serving("", 1)
			s.serving("", 2)
		},
	})
}

// engineNeverUp covers a new pod that dies before it names its model. Such a
// target is taken for an engine if all that answer in its job are engines.
func (g *generator) engineNeverUp() {
	const name = "EngineNeverUp"
	if !g.needsTargets(name) {
		return
	}
	up, on := g.OfTargets(catalog.Up), g.OnTarget()
	ofEngines := promql.Unless(promql.And(up, on, g.ReplicaUp()), promql.Labels{model.JobLabel}, promql.Unless(up+" == 1", on, g.ReplicaUp()))
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine", subject: aTarget,
		expr:        promql.Group(on, promql.And(promql.Unless(up+" == 0", on, g.ReplicaUp()), promql.Labels{model.JobLabel}, ofEngines)),
		wait:        25 * time.Minute,
		summary:     "A new replica does not start",
		description: g.theReplica() + " is in a job of engines, and has not answered a scrape in 25 minutes.",
		fires: func(s *story) firing {
			s.serving("A new pod never answers", 0)
			r := s.replica("", 1)
			r.answers(steady(0))
			return firing{labels: r.only(on...)}
		},
		quiet: func(s *story) {
			s.serving("A target is down in a job that has other software too", 0)
			s.replica("", 1).answers(steady(0))
			s.replica("", 2).answers(steady(1))
		},
	})
}
