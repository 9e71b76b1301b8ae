// Package metric describes the exporter's metrics once, for the page and for
// the reference in the manual.
package metric

import "github.com/prometheus/client_golang/prometheus"

// A Def is the name, type, labels and meaning of one metric.
type Def struct {
	Name, Help string
	Type       prometheus.ValueType
	Labels     []string
	desc       *prometheus.Desc
}

// Gauge defines a gauge.
func Gauge(name, help string, labels ...string) *Def {
	return &Def{name, help, prometheus.GaugeValue, labels, prometheus.NewDesc(name, help, labels, nil)}
}

// Counter defines a counter.
func Counter(name, help string, labels ...string) *Def {
	return &Def{name, help, prometheus.CounterValue, labels, prometheus.NewDesc(name, help, labels, nil)}
}

// Of returns one sample. The label values must be valid UTF-8.
func (d *Def) Of(value float64, labelValues ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(d.desc, d.Type, value, labelValues...)
}

// Bool is the value of a gauge that says yes or no.
func Bool(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
