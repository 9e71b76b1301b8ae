package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// engineCrashLooping counts restarts in two ways: an engine of several processes
// exports no start time, and one that dies before its first token resets nothing.
func (g *generator) engineCrashLooping() {
	const name = "EngineCrashLooping"
	if !g.needsTargets(name) {
		return
	}
	resets := promql.Aggregate("max", g.ByReplica(), g.Series(catalog.OutputTokens, promql.Over("resets", "1h")))
	starts := fmt.Sprintf("%s * on %s group_left () %s", promql.Group(g.ByReplica(), g.ReplicaUp()), g.OnTarget(), promql.Max(g.OnTarget(), "changes("+g.OfTargets(catalog.ProcessStart)+"[1h])"))
	restarts := func(r replica, every int) replica {
		r.set(catalog.OutputTokens, func(minute int) float64 { return float64(minute % every * 6000) })
		return r
	}
	looping := g.Record("replica:booster_restarts:changes1h", "The replicas that restarted three times or more.",
		promql.And(fmt.Sprintf("(%s >= 3 or %s >= 3)", resets, starts), g.OnTarget(), g.ReplicaUp()))
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr:        looping,
		linger:      10 * time.Minute,
		summary:     "A replica of " + g.theDeployment() + " keeps restarting",
		description: g.theReplica() + " has restarted " + whole + " times in the last hour.",
		fires: func(s *story) firing {
			return firing{restarts(s.replica("An engine restarts every 7 minutes", 0), 7).identity(), storyMinutes / 7}
		},
		quiet: func(s *story) { restarts(s.replica("An engine restarts once", 0), 20) },
	})
	if !g.Metrics[catalog.LauncherState] {
		return
	}

	// The launcher also sees the starts that never answer a scrape. Unlike
	// increase(), the difference is a whole number.
	counted := g.ofLaunchers(catalog.LauncherRestarts)
	failing := func(l source, every int) source {
		l.with(catalog.CauseLabel, model.LabelValue(catalog.CauseStartupCrash)).own(catalog.LauncherRestarts, func(minute int) float64 { return float64(10 + minute/every) })
		return l
	}
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "launcher",
		expr: fmt.Sprintf("%s >= 3 unless on %s %s",
			g.PerReplica(fmt.Sprintf("%s - min_over_time(%[1]s[1h])", counted)), g.ByDeployment(), looping),
		linger:      10 * time.Minute,
		summary:     "A replica of " + g.theDeployment() + " keeps restarting",
		description: "The launcher at " + g.theReplica() + " has restarted its engine " + whole + " times in the last hour.",
		fires: func(s *story) firing {
			return firing{replica{failing(s.launcher("Every start fails after 7 minutes"), 7)}.identity(), storyMinutes / 7}
		},
		quiet: func(s *story) { failing(s.launcher("A launcher with old restarts adds one"), 20) },
	})
}
