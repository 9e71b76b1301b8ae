// Package metric describes the exporter's metrics once, for the page and for
// the reference in the manual.
package metric

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A Def is the name, type, labels and meaning of one metric.
type Def struct {
	Name, Help string
	Type       dto.MetricType
	Labels     []string
	desc       *prometheus.Desc
}

// Gauge defines a gauge.
func Gauge(name, help string, labels ...string) *Def {
	return &Def{name, help, dto.MetricType_GAUGE, labels, prometheus.NewDesc(name, help, labels, nil)}
}

// Counter defines a counter.
func Counter(name, help string, labels ...string) *Def {
	return &Def{name, help, dto.MetricType_COUNTER, labels, prometheus.NewDesc(name, help, labels, nil)}
}

// Histogram defines a histogram, which its owner keeps.
func Histogram(name, help string) *Def {
	return &Def{Name: name, Help: help, Type: dto.MetricType_HISTOGRAM}
}

// IsCounter reports whether d only grows.
func (d *Def) IsCounter() bool { return d.Type == dto.MetricType_COUNTER }

// Of returns one sample of a gauge or a counter. The label values must be valid UTF-8.
func (d *Def) Of(value float64, labelValues ...string) prometheus.Metric {
	kind := prometheus.GaugeValue
	if d.IsCounter() {
		kind = prometheus.CounterValue
	}
	return prometheus.MustNewConstMetric(d.desc, kind, value, labelValues...)
}

// Bool is the value of a gauge that says yes or no.
func Bool(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
