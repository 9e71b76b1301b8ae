package dashboards

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
)

func (v view) samples(histogram *catalog.Signal, window string) string {
	return v.own(histogram, v.Count(histogram, query.Over("rate", window)))
}

// buckets returns the rate of samples by le, at the given edges or at all. It
// joins the spellings "1" and "1.0", and leaves out an edge that some replicas
// lack, where the sum would miss their samples.
func (v view) buckets(histogram *catalog.Signal, window string, edges ...float64) string {
	each := expr(`label_replace(%s, "edge", "$1", "le", "(.+?)(?:\\.0)?")`, v.own(histogram, v.Buckets(histogram, query.Over("rate", window), edges...)))
	shared := expr("sum by (edge) (%s) and count by (edge) (%[1]s) >= scalar(count(%s))", each, v.samples(histogram, window))
	return expr(`sum by (le) (label_replace(%s, "le", "$1", "edge", "(.+)"))`, shared)
}

// quantile returns the edges of the bucket that holds a quantile. The upper one
// is absent for the last bucket, which has none.
//
// PromQL cannot read a label as a number, so this builds a histogram with a single
// sample in that bucket, whose least and greatest quantiles are the edges. One more
// edge, beyond any real one, shows when the bucket is the last.
func (v view) quantile(histogram *catalog.Signal, q float64, window string) (lower, upper string) {
	single := expr("%s >= bool on () group_left () %s * (%s > 0)", v.buckets(histogram, window), number(q), sum(v.samples(histogram, window)))
	return expr("round(histogram_quantile(1e-12, %s), 1e-6)", single),
		expr(`(round(histogram_quantile(1, %s or label_replace(vector(1), "le", "1e12", "", "")), 1e-6) < 1e12)`, single)
}

// mean returns the mean of a histogram's samples, which is exact.
func (v view) mean(histogram *catalog.Signal, by, window string) string {
	return ratio(sumBy(by, v.own(histogram, v.Sum(histogram, query.Over("rate", window)))), sumBy(by, v.samples(histogram, window)))
}

// within returns the exact share of a percentile's samples within the edge at a
// target, or else within each of its neighbours.
func (v view) within(f catalog.Figure, target float64, window string, models ...string) series {
	return line("within {{edge}}", v.preferTap(f, func(f catalog.Figure) string {
		edges := v.EdgesFor(target, f.Signal, models...)
		i, onEdge := slices.BinarySearch(edges, target)
		if edges = edges[:min(i+1, len(edges))]; !onEdge {
			i = max(i-1, 0)
		}
		var shares []string
		for _, edge := range edges[i:] {
			part := ratio(sum(v.buckets(f.Signal, window, edge)), sum(v.samples(f.Signal, window)))
			// rate() extrapolates each bucket on its own, which can pass the whole by a hair.
			shares = append(shares, expr(`label_replace(clamp_max(%s, 1), "edge", %q, "", "")`, part, report.Quantity(edge, f.Unit)))
		}
		return either(shares...)
	}))
}

const aboutBounds = "A histogram shows only which bucket holds a percentile, so it lies between \"above\" and \"at most\". " +
	"Without \"at most\" it is beyond the last edge."

// histogramRow shows a latency in three ways, none of which interpolates.
func (v view) histogramRow(histogram *catalog.Signal, about string) row {
	figure := histogram.Percentile(95)
	for _, o := range v.cfg.Objectives {
		if o.Figure.Signal == histogram && o.Figure.Stat == catalog.Quantile {
			figure = o.Figure
		}
	}
	return newRow(histogram.Title,
		v.figureGraph(figure, about+" "+aboutBounds),
		graph(histogram.Title+", mean by replica", histogram.Unit, about+" The mean is exact.",
			line(byReplica, v.mean(v.measured(histogram), query.ReplicaLabels, recent))),
		v.distribution(histogram, about))
}

func (v view) distribution(histogram *catalog.Signal, about string) panel {
	return graph(histogram.Title+" distribution", histogram.Unit, about+" The colour is samples per second in each bucket.",
		line("{{le}}", v.buckets(v.measured(histogram), recent))).as(bucketsKind)
}
