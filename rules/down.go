package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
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

func (g *generator) enginesDown() {
	// ends has a replica serve for five minutes, after which its "up" goes on as given.
	ends := func(r replica, up curve) replica {
		r.set(catalog.OutputTokens, rising(6000).until(5, gone))
		r.answers(steady(1).until(5, up))
		return r
	}
	if g.needsTargets("EngineDown") {
		g.add(alert{
			name: "EngineDown", group: healthGroup, severity: warning, component: "engine",
			expr:        g.replicaUp() + " == 0",
			wait:        3 * time.Minute,
			summary:     "A replica of " + theModel + " is down",
			description: theTarget + " has not answered a scrape for over 3 minutes.",
			fires: func(s *story) firing {
				return firing{labels: ends(s.replica("A replica stops answering", 0), steady(0)).identity()}
			},
			quiet: func(s *story) { ends(s.replica("A pod stops and is replaced", 0), steady(0).until(10, gone)) },
		})
	}
	if g.needsTargets("ModelDown") {
		g.add(alert{
			name: "ModelDown", group: healthGroup, severity: critical, component: "engine",
			expr:        fmt.Sprintf("1 - %s >= 0.5", query.Aggregate("avg", query.ModelLabels, g.replicaUp())),
			wait:        2 * time.Minute,
			summary:     "Half or more of the replicas of " + theModel + " are down",
			description: percentage + " of the replicas do not answer scrapes.",
			fires: func(s *story) firing {
				return firing{ends(s.replica("The only replica stops answering", 0), steady(0)).model(), 1}
			},
			quiet: func(s *story) {
				ends(s.replica("One of three replicas stops answering", 0), steady(0))
				s.serving("", 1)
				s.serving("", 2)
			},
		})
	}
}

// engineNeverUp covers a new pod that dies before it names its model. Such a
// target is taken for an engine if all that answer in its job are engines.
func (g *generator) engineNeverUp() {
	const name = "EngineNeverUp"
	if !g.needsTargets(name) {
		return
	}
	up, engines := g.ofTargets(catalog.Up), g.replicaUp()
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr: query.Aggregate("group", "namespace, job, instance",
			fmt.Sprintf("(%s == 0 unless on (job, instance) %s) and on (job) %[2]s unless on (job) (%[1]s == 1 unless on (job, instance) %[2]s)", up, engines)),
		wait:        25 * time.Minute,
		summary:     "A new replica does not start",
		description: theTarget + " is in the engines' job {{ $labels.job }}, and has not answered a scrape in 25 minutes.",
		fires: func(s *story) firing {
			s.serving("A new pod never answers", 0)
			r := s.replica("", 1)
			r.answers(steady(0))
			return firing{labels: r.only("namespace", model.JobLabel, model.InstanceLabel)}
		},
		quiet: func(s *story) {
			s.serving("A target is down in a job that has other software too", 0)
			s.replica("", 1).answers(steady(0))
			s.replica("", 2).answers(steady(1))
		},
	})
}
