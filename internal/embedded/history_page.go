package embedded

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
)

type targetID struct{ job, instance string }

// targetSeries turns one target's pages into series as Prometheus' scraper does.
// It remembers them between pages, both to notice those that vanish and because
// building labels costs more than storing a sample.
type targetSeries struct {
	id    targetID
	live  []*series
	byKey map[string]*series
	key   []byte // Scratch space, so that a look-up does not allocate.
}

func newTargetSeries(id targetID) *targetSeries {
	return &targetSeries{id: id, byKey: make(map[string]*series)}
}

// part tells apart the series of one metric: a suffix to its name and, for a
// bucket or a quantile, a label with a number in it.
type part struct {
	suffix string
	label  string
	number float64
}

func bucketPart(le float64) part {
	return part{suffix: "_bucket", label: model.BucketLabel, number: le}
}

func (t *targetSeries) setUp(v float64) { t.set("up", nil, part{}, v) }

func (t *targetSeries) setPage(families []*dto.MetricFamily) {
	for _, family := range families {
		for _, m := range family.GetMetric() {
			t.setMetric(family.GetName(), family.GetType(), m)
		}
	}
}

func (t *targetSeries) setMetric(name string, kind dto.MetricType, m *dto.Metric) {
	set := func(p part, v float64) { t.set(name, m.GetLabel(), p, v) }
	switch kind {
	case dto.MetricType_COUNTER:
		set(part{}, m.GetCounter().GetValue())
	case dto.MetricType_GAUGE:
		set(part{}, m.GetGauge().GetValue())
	case dto.MetricType_UNTYPED:
		set(part{}, m.GetUntyped().GetValue())
	case dto.MetricType_SUMMARY:
		s := m.GetSummary()
		for _, q := range s.GetQuantile() {
			set(part{label: model.QuantileLabel, number: q.GetQuantile()}, q.GetValue())
		}
		set(part{suffix: "_sum"}, s.GetSampleSum())
		set(part{suffix: "_count"}, float64(s.GetSampleCount()))
	case dto.MetricType_HISTOGRAM, dto.MetricType_GAUGE_HISTOGRAM:
		// A count is in one of two fields, and the other is zero.
		h := m.GetHistogram()
		count := float64(h.GetSampleCount()) + h.GetSampleCountFloat()
		set(bucketPart(math.Inf(1)), count) // Gatherers may leave this bucket out.
		for _, b := range h.GetBucket() {
			set(bucketPart(b.GetUpperBound()), float64(b.GetCumulativeCount())+b.GetCumulativeCountFloat())
		}
		set(part{suffix: "_sum"}, h.GetSampleSum())
		set(part{suffix: "_count"}, count)
	}
}

func (t *targetSeries) set(name string, pairs []*dto.LabelPair, p part, v float64) {
	key := append(append(t.key[:0], name...), p.suffix...)
	for _, pair := range pairs {
		key = append(append(key, model.SeparatorByte), pair.GetName()...)
		key = append(append(key, model.SeparatorByte), pair.GetValue()...)
	}
	t.key = binary.LittleEndian.AppendUint64(key, math.Float64bits(p.number))

	s, ok := t.byKey[string(t.key)]
	if !ok {
		s = &series{labels: t.labels(name, pairs, p)}
		t.byKey[string(t.key)] = s
		t.live = append(t.live, s)
	}
	s.value = v
}

func (t *targetSeries) labels(name string, pairs []*dto.LabelPair, p part) labels.Labels {
	b := labels.NewBuilder(labels.FromStrings(
		model.MetricNameLabel, name+p.suffix,
		model.JobLabel, t.id.job,
		model.InstanceLabel, t.id.instance,
	))
	for _, pair := range pairs {
		label := pair.GetName()
		if label == model.JobLabel || label == model.InstanceLabel {
			label = model.ExportedLabelPrefix + label
		}
		b.Set(label, pair.GetValue())
	}
	if p.label != "" {
		b.Set(p.label, labels.FormatOpenMetricsFloat(p.number))
	}
	return b.Labels()
}

// dropStale forgets the series whose last value was a stale marker.
func (t *targetSeries) dropStale() {
	stale := func(s *series) bool { return value.IsStaleNaN(s.value) }
	if t.live = slices.DeleteFunc(t.live, stale); len(t.live) < len(t.byKey) {
		maps.DeleteFunc(t.byKey, func(_ string, s *series) bool { return stale(s) })
	}
}
