package rules

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// engineCrashLooping counts restarts in two ways: an engine of several processes
// exports no start time, and one that dies before its first token resets nothing.
func (g *generator) engineCrashLooping() {
	const name = "EngineCrashLooping"
	if !g.needsTargets(name) {
		return
	}
	resets := query.Aggregate("max", query.ReplicaLabels, g.Series(catalog.OutputTokens, query.Over("resets", "1h")))
	starts := fmt.Sprintf("%s * on (job, instance) group_left () max by (job, instance) (changes(%s[1h]))",
		query.Aggregate("group", query.ReplicaLabels, g.replicaUp()), g.ofTargets(catalog.ProcessStart))
	restarts := func(r replica, every int) replica {
		r.set(catalog.OutputTokens, func(minute int) float64 { return float64(minute % every * 6000) })
		return r
	}
	looping := all(fmt.Sprintf("(%s >= 3 or %s >= 3)", resets, starts), g.replicaUp())
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr:        looping,
		linger:      10 * time.Minute,
		summary:     "A replica of " + theModel + " keeps restarting",
		description: theTarget + " has restarted " + whole + " times in the last hour.",
		fires: func(s *story) firing {
			return firing{restarts(s.replica("An engine restarts every 7 minutes", 0), 7).identity(), storyMinutes / 7}
		},
		quiet: func(s *story) { restarts(s.replica("An engine restarts once", 0), 20) },
	})
	if !g.HasMetric(catalog.LauncherState) {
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
		expr: fmt.Sprintf("%s >= 3 unless on (%s) (%s)",
			perReplica(fmt.Sprintf("%s - min_over_time(%[1]s[1h])", counted)), query.ModelLabels, looping),
		linger:      10 * time.Minute,
		summary:     "A replica of " + theModel + " keeps restarting",
		description: "The launcher at " + theTarget + " has restarted its engine " + whole + " times in the last hour.",
		fires: func(s *story) firing {
			return firing{replica{failing(s.launcher("Every start fails after 7 minutes"), 7)}.identity(), storyMinutes / 7}
		},
		quiet: func(s *story) { failing(s.launcher("A launcher with old restarts adds one"), 20) },
	})
}
