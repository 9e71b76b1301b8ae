package dashboards

import (
	"strconv"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

func launcherRow(f fleet) row {
	const title = "Launcher"
	if !f.all.HasMetric(catalog.LauncherState) {
		return newRow(title)
	}
	const (
		legend = "{{instance}} {{engine}}"
		by     = "instance, engine"
		about  = " From booster-launch; the instance variable does not apply."
	)
	scope := f.all.Launchers().Matching(catalog.ModelLabel, chosen(modelVariable))
	of := func(metric string) query.Selector { return scope.Named(metric) }

	colors := map[catalog.LaunchState]string{
		catalog.StateStarting: unsure, catalog.StateReady: good, catalog.StateSleeping: neutral,
		catalog.StateStalled: bad, catalog.StateRestarting: bad, catalog.StateStopping: neutral,
	}
	var named []state
	var numbered []string
	for i, s := range catalog.LaunchStates {
		named = append(named, state{string(s), colors[s]})
		numbered = append(numbered, expr("%s * (%s == 1)", strconv.Itoa(i), of(catalog.LauncherState).OneOf(catalog.StateLabel, string(s)).String()))
	}
	return newRow(title,
		timeline("Engine state", "What the launcher makes of its engine. Stalled means that one probe has failed."+about,
			states(legend, query.Aggregate("max", by, either(numbered...)), named...)),
		graph("Restarts by cause", catalog.Count, "Since the launcher started. Only causes that have occurred are drawn."+about,
			line(legend+" {{cause}}", expr("%s > 0", sumBy(by+", cause", of(catalog.LauncherRestarts).String())))),
		graph("Start-up time", catalog.Seconds, "From launch to readiness, of the last start that succeeded."+about,
			line(legend, query.Aggregate("max", by, of(catalog.LauncherStartup).String()))),
	)
}
