package dashboards

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/slo"
)

// window returns that of one point of a graph.
func (f fleet) window() figure.Window {
	if f.isRecorded() {
		return figure.RecordedWindow
	}
	return recent
}

// overTime returns a figure of each deployment at each moment. A record has all of a deployment's replicas.
func (v view) overTime(f figure.Figure) figure.Query {
	if !v.isRecorded() {
		return f.Query(v.Writer, recent)
	}
	v = v.ofDeployments()
	q := f.Query(v.Writer, figure.RecordedWindow)
	return figure.Query{
		Value: v.Record(f.RecordName(":value5m"), "", q.Value),
		Lower: v.Record(f.RecordName(":lower5m"), "", q.Lower),
		Upper: v.Record(f.RecordName(":upper5m"), "", q.Upper),
	}
}

// aboutReplicas adds to the description of a panel that draws overTime.
func (v view) aboutReplicas(about string) string {
	if v.isRecorded() && v.choosesReplicas {
		return about + " The instance variable does not apply."
	}
	return about
}

// lines draws a figure for each deployment: its value, or else its bounds.
func (v view) lines(f figure.Figure, among deployment.Choice) []series {
	q := v.overTime(f)
	if q.Value == "" {
		return []series{line(v.deploymentLegend()+" above", v.Among(among, q.Lower)), line(v.deploymentLegend()+" at most", v.Among(among, q.Upper))}
	}
	return []series{line(v.deploymentLegend(), v.Among(among, q.Value))}
}

// figureGraph draws a figure over time, with the target that all deployments share.
func (v view) figureGraph(f figure.Figure, about string) panel {
	return graph(f.Title, f.Unit, v.aboutReplicas(about), v.lines(f, deployment.Choice{})...).against(v.target(f))
}

// The states of slo.QueriedVerdicts.
var verdicts = []state{{string(slo.Missed), bad}, {string(slo.Undetermined), unsure}, {string(slo.Met), good}}

// verdict writes each deployment's verdict on a goal over the whole range. As in a report, a figure cannot
// pass if it was missing for over a tenth of the time in which replicas served.
func (v view) verdict(o config.Goal) string {
	verdict := o.VerdictQuery(v.Writer, wholeRange.Length)
	var present string
	switch f := o.Figure; {
	case f.Stat == figure.StatHitRatio:
		_, present = figure.HitSeries(v.Writer, f, promql.Current)
	case f.IsLatency():
		present = v.Count(f.Signal, promql.Current)
	}
	served := promql.Format("(%s > 0)", v.Series(catalog.OutputTokens, promql.Current))
	minutes := func(record, replicas string) string {
		return promql.OverTime("sum", wholeRange.Length, v.Record(record, "", promql.Aggregate("count", v.ByDeployment(), replicas)))
	}
	if present != "" && served != "" && verdict != "" {
		without := minutes(o.Figure.RecordName("_unmeasured_replicas:count"), promql.Unless(served, v.OnTarget(), present))
		gaps := promql.Format("(%s > 0.1 * %s)", without, minutes("deployment:booster_used_replicas:count", served))
		gaps = promql.Unless(gaps, nil, figure.TapGives(v.Writer, o.Figure.Signal))
		verdict = promql.Aggregate("min", v.ByDeployment(), promql.Or(verdict, promql.SetLabel(promql.Group(v.ByDeployment(), gaps), "term", "gaps")))
	}
	return v.Among(o.For, verdict)
}

// worstValues gives a goal's figure over the whole range, for the deployment in which it is worst.
func (v view) worstValues(o config.Goal) []series {
	worst := func(expr string) string {
		if o.Comparison == slo.AtMost {
			return promql.Max(nil, v.Among(o.For, expr))
		}
		return promql.Aggregate("min", nil, v.Among(o.For, expr))
	}
	q := o.Figure.Query(v.Writer, wholeRange)
	if q.Value == "" {
		return []series{line("above", worst(q.Lower)), line("at most", worst(q.Upper))}
	}
	return []series{line("worst value", worst(q.Value))}
}

// lateShares draws the bounds of the share of a percentile's samples that are over its target.
func (v view) lateShares(o config.Goal) []series {
	q := o.Figure.EventsQuery(v.Writer, o.Target)
	return []series{
		line(v.deploymentLegend()+" at least", v.Among(o.For, q.Share(q.Bad, recent))),
		line(v.deploymentLegend()+" at most", v.Among(o.For, q.Share(q.MayBeBad, recent))),
	}
}
