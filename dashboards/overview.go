package dashboards

import (
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

func overview(f fleet) page {
	v := f.ofDeployments()
	p := page{name: "overview", title: "SLO overview", about: "Verdicts on the objectives over the chosen range.", variables: f.deploymentVariables(), status: v.status()}
	p.rows = v.objectiveRows()
	p.rows = append(p.rows, newRow("Service",
		timeline("State", "Down: it was meant to serve and could not. Stalled: an engine held requests and made no progress. A gap was not measured.",
			states(v.deploymentLegend(), v.state(), state{"down", bad}, state{"idle", neutral}, state{"serving", good}, state{"stalled", bad})),
		graph("Requests by deployment", catalog.PerSecond, "Finished requests.",
			line(v.deploymentLegend(), v.Once(v.Series(catalog.Requests, rate)))),
		graph("Queue by deployment", catalog.Count, "A queue that lasts means that the replicas are full.",
			line(v.deploymentLegend(), v.PerDeployment(v.Series(catalog.QueuedRequests, promql.Current)))),
	))
	return p
}

func (v view) state() string {
	by, tokens := v.ByDeployment(), v.PerDeployment(v.Series(catalog.PromptTokens, rate))
	return promql.Or(
		promql.Format("0 * %s", v.Outage()), promql.Format("3 * %s", promql.Group(by, figure.StalledEngines(v.Writer))),
		promql.Format("1 + (%s > bool 0)", tokens))
}

// objectiveRows returns a row of verdicts and a row of graphs.
func (v view) objectiveRows() []row {
	var tiles, graphs []panel
	var unmeasured []string
	for _, o := range v.goals() {
		f, verdict := o.Figure, v.verdict(o)
		name := f.Title + " " + report.Target(o.Objective)
		if o.For.Only != nil {
			name += " for " + o.For.Only.String()
		}
		if verdict == "" {
			unmeasured = append(unmeasured, name)
			continue
		}
		worst := states(v.deploymentLegend(), promql.Format("bottomk(1, %s)", verdict), verdicts...)
		tiles = append(tiles, stat(name, f.Unit, "The worst deployment, over the whole range. "+aboutFigure(f), append([]series{worst}, v.worstValues(o)...)...))
		if !slices.Contains(wholeRangeOnly, f.Stat) {
			graphs = append(graphs, graph(name+" over time", f.Unit, aboutFigure(f), v.lines(f, o.For)...).against(&o.Objective))
		}
		if f.Stat == figure.StatQuantile && o.HasBudget() {
			about := "The objective allows " + report.Quantity(o.Budget(), catalog.Ratio) + ". The two lines meet if the target is a bucket edge."
			graphs = append(graphs, graph(name+": share over the target", catalog.Ratio, about, v.lateShares(o)...).against(&slo.Objective{Comparison: slo.AtMost, Target: o.Budget()}))
		}
	}
	if len(unmeasured) > 0 {
		tiles = append(tiles, note("Not measured", "The server had no series for these objectives, so they are not met: "+strings.Join(unmeasured, "; ")+"."))
	}
	return []row{{"Objectives", tiles}, {"Objectives, over time", graphs}}
}

// wholeRangeOnly lists the statistics whose target says nothing of a moment.
var wholeRangeOnly = []figure.Stat{figure.StatTotal, figure.StatPeakRate, figure.StatLowRate}

func aboutFigure(f figure.Figure) string {
	switch {
	case f.Stat == figure.StatQuantile:
		return aboutBounds + " The verdict is undetermined if the target lies between the two. " +
			"To decide it, send all traffic through the exporter's tap (--tap.listen-address), or add a bucket edge at the target with vLLM's --custom-histogram-buckets."
	case f == figure.AbandonedRatio:
		return "Requests whose client hung up, over all requests. It has a value only if all traffic passes through the exporter's tap (--tap.listen-address)."
	case f == figure.ErrorRatio:
		return aboutErrors
	case f == figure.Availability:
		return "The share of the time in which it could answer. A stalled engine counts by its share of its pool."
	case f.Stat == figure.StatHitRatio:
		return aboutHits
	case f.IsGPU():
		return aboutOwnership
	case f.IsService():
		return "All samples of a deployment's replicas, taken together."
	default:
		return "All of a deployment's replicas, taken together. It depends on demand as much as on the servers."
	}
}
