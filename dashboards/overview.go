package dashboards

import (
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

func overview(f fleet) page {
	p := page{
		name: "overview", title: "SLO overview", about: "Verdicts on the objectives over the chosen range.",
		variables: f.engineVariables(), status: f.chosen().status(),
	}
	overridden := f.overridden()
	switch {
	case len(overridden) == 0:
		p.rows = f.chosen().objectiveRows("Objectives", f.cfg.Objectives)
	case !f.all.Fitted || len(overridden) < len(f.all.Models):
		others := slices.DeleteFunc(slices.Clone(f.all.Models), func(m string) bool { return slices.Contains(overridden, m) })
		p.rows = f.ofModels(chosenModels().Except(catalog.ModelLabel, overridden...)).at(instanceVariable).
			objectiveRows("Models without objectives of their own", f.cfg.Objectives, others...)
	}
	for _, name := range overridden {
		own := f.ofModels(query.Selector{}.OneOf(catalog.ModelLabel, name)).at(instanceVariable)
		p.rows = append(p.rows, own.objectiveRows("Model "+name, f.cfg.For(name), name)...)
	}

	v := f.chosen()
	p.rows = append(p.rows, newRow("Service",
		timeline("State", "Down: no replica answered. Idle: no token was written and no request waited. A gap was not measured.",
			states("state", v.state(), state{"down", bad}, state{"idle", neutral}, state{"serving", good}, state{"no progress", unsure})),
		graph("Requests by model", catalog.PerSecond, "Finished requests.",
			line(byModel, sumBy(query.ModelLabels, v.Series(catalog.Requests, rate)))),
		graph("Waiting requests by model", catalog.Count, "A queue that lasts means that the replicas are full.",
			line(byModel, sumBy(query.ModelLabels, v.Series(catalog.WaitingRequests, query.Current)))),
	))
	return p
}

func (v view) state() string {
	tokens := v.total(rate, catalog.OutputTokens)
	pending := sum(v.Series(catalog.WaitingRequests, query.Over("min_over_time", recent)))
	return either(expr("max(%s) == 0", v.up(query.Current)), expr("2 * group(%s > 0)", tokens), expr("3 * group(%s > 0)", pending), expr("group(%s)", tokens))
}

// objectiveRows returns a row of verdicts and a row of graphs. The models, if
// they are known, are those whose bucket edges apply.
func (v view) objectiveRows(title string, objectives []slo.Objective, models ...string) []row {
	var tiles, shares, graphs []panel
	var unmeasured []string
	for _, o := range objectives {
		f, verdict := o.Figure, v.verdict(o)
		name := f.Title + " " + report.Target(o)
		if verdict == "" {
			unmeasured = append(unmeasured, name)
			continue
		}
		tiles = append(tiles, stat(name, f.Unit, "Over the whole range. "+aboutFigure(f),
			append([]series{states("verdict", verdict, verdicts...)}, v.figure(f, wholeRange).shown("value")...)...))
		if !slices.Contains(wholeRangeOnly, f.Stat) {
			graphs = append(graphs, graph(name+" over time", f.Unit, aboutFigure(f), v.figure(f, recent).shown(f.Title)...).against(&o))
		}
		if f.Stat == catalog.Quantile && o.Comparison == slo.AtMost {
			needed := slo.Objective{Comparison: slo.AtLeast, Target: f.Quantile}
			about := "The exact share of samples within the bucket edge at the target, or else within its two neighbours. " +
				"The objective needs " + report.Quantity(f.Quantile, catalog.Ratio) + " within " + report.Quantity(o.Target, f.Unit) + "."
			shares = append(shares, stat(f.Title+": exact shares", catalog.Ratio, about, v.within(f, o.Target, wholeRange, models...)))
			graphs = append(graphs, graph(f.Title+": exact shares over time", catalog.Ratio, about, v.within(f, o.Target, recent, models...)).against(&needed))
		}
	}
	tiles = append(append(tiles, shares...), v.sources(objectives))
	if len(unmeasured) > 0 {
		tiles = append(tiles, note("Not measured", "The server had no series for these objectives, so they are not met: "+strings.Join(unmeasured, "; ")+"."))
	}
	return []row{{title, tiles}, {title + ", over time", graphs}}
}

// wholeRangeOnly lists the statistics whose target says nothing of a moment.
var wholeRangeOnly = []catalog.Stat{catalog.Total, catalog.PeakOutputRate, catalog.LowOutputRate, catalog.PeakTotalRate, catalog.LowTotalRate}

func aboutFigure(f catalog.Figure) string {
	switch {
	case f.Stat == catalog.Quantile:
		return aboutBounds + " The verdict is undetermined if the target lies between the two. " +
			"To decide it, send all traffic through the exporter's tap (--tap.listen-address), or add a bucket edge at the target with vLLM's --custom-histogram-buckets."
	case f.Stat == catalog.AbandonedRatio:
		return "Requests whose client hung up, over all requests. It has a value only if all traffic passes through the exporter's tap (--tap.listen-address)."
	case f.Stat == catalog.ErrorRatio:
		return aboutErrors
	case f.Stat == catalog.HitRatio:
		return aboutHits
	case f.IsGPU():
		return "It follows the model variable and not the instance. " + aboutOwnership
	case f.IsService():
		return "All samples of the chosen replicas, taken together."
	default:
		return "All chosen replicas, taken together. It depends on demand as much as on the servers."
	}
}
