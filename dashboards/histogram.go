package dashboards

import (
	"cmp"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

const aboutBounds = "A histogram shows only which bucket holds a percentile, so it lies between \"above\" and \"at most\". " +
	"There is no \"at most\" beyond the last edge, across a prefill and a decode pool, or while clients give up waiting."

// histogramRow shows a latency in three ways, none of which interpolates.
func (v view) histogramRow(histogram *catalog.Signal, about string) row {
	percentile := figure.Percentile(histogram, 95)
	for _, o := range v.cfg.Objectives {
		if o.Figure.Signal == histogram && o.Figure.Stat == figure.StatQuantile {
			percentile = o.Figure
		}
	}
	measured := v.measured(histogram)
	return newRow(histogram.Title,
		v.figureGraph(percentile, about+" "+aboutBounds),
		graph(histogram.Title+", mean by replica", histogram.Unit, about+" The mean is exact.",
			line(v.replicaLegend(), promql.Ratio(v.PerReplica(v.Sum(measured, rate)), v.PerReplica(v.Count(measured, rate))))),
		v.distribution(histogram, about))
}

func (v view) distribution(histogram *catalog.Signal, about string) panel {
	return graph(histogram.Title+" distribution", histogram.Unit, about+" The colour is samples per second in each bucket.",
		line("{{le}}", figure.BucketsQuery(v.Writer, v.measured(histogram), nil, recent))).as(bucketsKind)
}

// measured returns a latency or, if the engines lack it, the tap's.
func (v view) measured(latency *catalog.Signal) *catalog.Signal {
	if v.Has(latency) {
		return latency
	}
	return cmp.Or(catalog.AtTap[latency], latency)
}
