package exporter

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/version"
	"github.com/prometheus/exporter-toolkit/web"
)

// Handler serves the metrics, the health routes and a landing page.
func (e *Exporter) Handler() (http.Handler, error) {
	landing, err := web.NewLandingPage(web.LandingConfig{
		Name: "GPU Booster exporter", Description: "GPU readings, cache hits and energy per token", Version: version.Info(), Profiling: "false",
		Links: []web.LandingLinks{{Address: "/metrics", Text: "Metrics"}, {Address: "/-/healthy", Text: "Health"}, {Address: "/-/ready", Text: "Readiness"}},
	})
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(versioncollector.NewCollector("booster_exporter"), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if e.tap != nil {
		registry.MustRegister(unchecked(e.collectTap))
	}
	// No name is in both, so they need not be merged.
	page := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		polled, pollErr := e.Gather()
		live, err := registry.Gather()
		return slices.Concat(polled, live), errors.Join(pollErr, err)
	})

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", landing)
	// The page is some 50 kB, and compressing it would take longer than writing it.
	mux.Handle("GET /metrics", promhttp.HandlerFor(page, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, DisableCompression: true}))
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy.") })
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, _ *http.Request) {
		if !e.Ready() {
			http.Error(w, "The first poll has not ended.", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "Ready.")
	})
	return mux, nil
}
