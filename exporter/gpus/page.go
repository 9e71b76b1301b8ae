package gpus

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"gpubooster/exporter/metric"
	"gpubooster/internal/gpu"
)

// A series is the part of a sample that stays the same from poll to poll.
type series struct {
	def    *metric.Def
	values []string // of the labels after gpu and uuid
	desc   *prometheus.Desc
	labels []*dto.LabelPair
}

// A sample is an immutable prometheus.Metric. Unlike a constant metric, it
// shares its labels with the samples before it.
type sample struct {
	*series
	value   float64
	gauge   *dto.Gauge
	counter *dto.Counter
}

func (s *sample) Desc() *prometheus.Desc { return s.desc }

func (s *sample) Write(out *dto.Metric) error {
	out.Label, out.Gauge, out.Counter = s.labels, s.gauge, s.counter
	return nil
}

// A page gathers the samples of one GPU. They mostly come in the same order as
// last time, so each reuses what it can of the one that was in its place.
type page struct {
	index, uuid       string
	previous, samples []*sample
}

// add appends a sample, unless the value is absent.
func (p *page) add(def *metric.Def, v gpu.Value, labelValues ...string) {
	value, ok := v.Get()
	if !ok {
		return
	}
	var old *sample
	if i := len(p.samples); i < len(p.previous) {
		old = p.previous[i]
	}
	switch {
	case old == nil || old.def != def || !slices.Equal(old.values, labelValues):
		p.samples = append(p.samples, p.newSeries(def, labelValues).at(value))
	case old.value != value:
		p.samples = append(p.samples, old.at(value))
	default:
		p.samples = append(p.samples, old)
	}
}

func (p *page) newSeries(def *metric.Def, labelValues []string) *series {
	all := append([]string{p.index, p.uuid}, labelValues...)
	desc := def.Of(0, all...).Desc()
	return &series{def, all[2:], desc, prometheus.MakeLabelPairs(desc, all)}
}

func (s *series) at(value float64) *sample {
	out := &sample{series: s, value: value}
	if s.def.IsCounter() {
		out.counter = &dto.Counter{Value: &out.value}
	} else {
		out.gauge = &dto.Gauge{Value: &out.value}
	}
	return out
}
