package rules

import (
	"fmt"
	"time"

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
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "engine",
		expr:        all(fmt.Sprintf("(%s >= 3 or %s >= 3)", resets, starts), g.replicaUp()),
		linger:      10 * time.Minute,
		summary:     "A replica of " + theModel + " keeps restarting",
		description: theTarget + " has restarted " + whole + " times in the last hour.",
		fires: func(s *story) firing {
			return firing{restarts(s.replica("An engine restarts every 7 minutes", 0), 7).identity(), storyMinutes / 7}
		},
		quiet: func(s *story) { restarts(s.replica("An engine restarts once", 0), 20) },
	})
}
