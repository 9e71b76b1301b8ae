package rules

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// engineSlowStart also holds across restarts, since the two states alternate.
func (g *generator) engineSlowStart() {
	const name = "EngineSlowStart"
	if !g.Metrics[catalog.LauncherState] {
		g.silence(name, "the server has no metrics of booster-launch")
		return
	}
	starting := func(l source, values curve) source {
		l.with(catalog.StateLabel, model.LabelValue(catalog.StateStarting)).own(catalog.LauncherState, values)
		return l
	}
	unready := g.ofLaunchers(catalog.LauncherState).OneOf(catalog.StateLabel, string(catalog.StateStarting), string(catalog.StateRestarting))
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "launcher",
		expr:        g.PerReplica(unready.String()) + " > 0",
		wait:        25 * time.Minute,
		summary:     "A replica of " + g.theDeployment() + " does not finish starting",
		description: "The launcher at " + g.theReplica() + " has been starting its engine for over 25 minutes.",
		fires: func(s *story) firing {
			return firing{replica{starting(s.launcher("An engine loads for half an hour"), steady(1))}.identity(), 1}
		},
		quiet: func(s *story) { starting(s.launcher("An engine loads for 20 minutes"), steady(1).until(20, steady(0))) },
	})
}

// cacheCorrupt is a warning, since the launcher has already taken the tier out of service.
func (g *generator) cacheCorrupt() {
	const name = "CacheCorrupt"
	if !g.Metrics[catalog.LauncherState] {
		g.silence(name, "the server has no metrics of booster-launch")
		return
	}
	found := func(l source, verdict catalog.CacheVerdict) source {
		l.with(catalog.VerdictLabel, model.LabelValue(verdict)).own(catalog.LauncherCacheVerdict, steady(1))
		return l
	}
	corrupt := g.ofLaunchers(catalog.LauncherCacheVerdict).OneOf(catalog.VerdictLabel, string(catalog.CacheCorrupt))
	g.add(alert{
		name: name, group: healthGroup, severity: warning, component: "launcher",
		expr:        g.PerReplica(corrupt.String()) + " > 0",
		summary:     "The second cache tier of " + g.theDeployment() + " changes its answers",
		description: "The launcher at " + g.theReplica() + " found its second cache tier corrupt, and serves without it.",
		fires: func(s *story) firing {
			return firing{replica{found(s.launcher("A tier restores wrong data"), catalog.CacheCorrupt)}.identity(), 1}
		},
		quiet: func(s *story) { found(s.launcher("A tier is sound"), catalog.CacheSound) },
	})
}

func (g *generator) ofLaunchers(metric string) promql.Selector {
	return slices.Concat(promql.Metric(metric), g.Launchers())
}

// launcher returns the launcher of the model, and titles the story.
func (s *story) launcher(title string) source {
	return source{s.titled(title), s.fit(s.w.Launchers(), model.LabelSet{
		model.JobLabel: "launcher", model.InstanceLabel: "engine-0:9411", catalog.EngineLabel: "127.0.0.1:8000", catalog.ModelLabel: "example",
	})}
}

// own writes a metric of ours that is no signal.
func (s source) own(metric string, values curve) {
	s.story.series = append(s.story.series, series{s.with(model.MetricNameLabel, model.LabelValue(metric)).labels, values})
}
