package measure

import (
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
)

// expandNative turns each native histogram into the counters of a classic one, unless the target has those too.
func (d *readings) expandNative() {
	for _, native := range slices.Clone(d.counters) {
		if len(native.nativeProbed)+len(native.nativeAtEdges) == 0 {
			continue
		}
		d.counters = slices.DeleteFunc(d.counters, func(c *counter) bool { return c == native })
		labels := func(suffix string) model.LabelSet {
			return native.labels.Merge(model.LabelSet{model.MetricNameLabel: model.LabelValue(native.metric.Name + suffix)})
		}
		if count := d.byLabels[labels(catalog.CountSuffix).Fingerprint()]; count != nil {
			continue
		}
		add := func(series model.LabelSet, value func(promapi.NativePoint) float64) {
			points := func(samples []promapi.NativePoint) (all []promapi.Point) {
				for _, p := range samples {
					all = append(all, promapi.Point{T: p.T, V: value(p)})
				}
				return inOrder(all)
			}
			c := d.counter(series, native.metric)
			c.probed, c.atEdges = d.atProbes(points(native.nativeProbed)), points(native.nativeAtEdges)
		}
		add(labels(catalog.CountSuffix), func(p promapi.NativePoint) float64 { return p.Count })
		add(labels(catalog.SumSuffix), func(p promapi.NativePoint) float64 { return p.Sum })
		for _, edge := range append(promapi.NativeEdges(slices.Concat(native.nativeProbed, native.nativeAtEdges)), math.Inf(1)) {
			bucket := labels(catalog.BucketSuffix).Merge(model.LabelSet{model.BucketLabel: model.LabelValue(fmt.Sprint(edge))})
			add(bucket, func(p promapi.NativePoint) float64 { return p.Through(edge) })
		}
	}
}
