package exporter

import (
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A sorted holds the results of the last polls as metric families. Checking and
// sorting them is half of the work of a scrape, so it is done after a poll.
type sorted struct {
	mu       sync.Mutex
	metrics  []prometheus.Metric
	families []*dto.MetricFamily
	err      error
}

// gather returns the families of what collect sends now. Nothing may change them.
func (s *sorted) gather(collect prometheus.CollectorFunc) ([]*dto.MetricFamily, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ch, now := make(chan prometheus.Metric, 256), make([]prometheus.Metric, 0, len(s.metrics))
	go func() {
		collect(ch)
		close(ch)
	}()
	for m := range ch {
		now = append(now, m)
	}
	if !slices.Equal(now, s.metrics) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(unchecked(func(ch chan<- prometheus.Metric) {
			for _, m := range now {
				ch <- m
			}
		}))
		s.metrics = now
		s.families, s.err = registry.Gather()
	}
	return s.families, s.err
}

// unchecked is a collector whose metrics depend on the hardware or the engine,
// so that it describes none.
type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)      {}
func (u unchecked) Collect(ch chan<- prometheus.Metric) { u(ch) }

// Gather implements prometheus.Gatherer with the results of the last polls.
func (e *Exporter) Gather() ([]*dto.MetricFamily, error) { return e.page.gather(e.collect) }
