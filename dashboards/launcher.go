package dashboards

import (
	"strconv"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

func launcherRow(f fleet) row {
	const title = "Launcher"
	if !f.all.Metrics[catalog.LauncherState] {
		return newRow(title)
	}
	const (
		about = " From booster-launch; the instance variable does not apply."
	)
	legend := f.replicaLegend() + " {{engine}}"
	by, scope := byInstance.With(f.all.Pod, catalog.EngineLabel), f.ofDeployments().Launchers()
	of := func(metric string) promql.Selector { return scope.Named(metric) }

	colors := map[catalog.LaunchState]string{
		catalog.StateStarting: unsure, catalog.StateReady: good, catalog.StateSleeping: neutral,
		catalog.StateStalled: bad, catalog.StateRestarting: bad, catalog.StateStopping: neutral,
	}
	var named []state
	var numbered []string
	for i, s := range catalog.LaunchStates {
		named = append(named, state{string(s), colors[s]})
		numbered = append(numbered, promql.Format("%s * (%s == 1)", strconv.Itoa(i), of(catalog.LauncherState).OneOf(catalog.StateLabel, string(s)).String()))
	}
	return newRow(title,
		timeline("Engine state", "What the launcher makes of its engine. Stalled means that one probe has failed."+about,
			states(legend, promql.Aggregate("max", by, promql.Or(numbered...)), named...)),
		graph("Restarts by cause", catalog.Count, "Since the launcher started. Only causes that have occurred are drawn."+about,
			line(legend+" {{cause}}", promql.Format("%s > 0", promql.Sum(by.With(catalog.CauseLabel), of(catalog.LauncherRestarts).String())))),
		graph("Start-up time", catalog.Seconds, "From launch to readiness, of the last start that succeeded."+about,
			line(legend, promql.Aggregate("max", by, of(catalog.LauncherStartup).String()))),
	)
}
