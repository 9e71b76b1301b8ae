package stack

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"gpubooster/internal/embedded"
	"gpubooster/internal/enginepage"
)

// isOnThisHost reports whether an endpoint's host is one of this machine's addresses.
func isOnThisHost(e enginepage.Endpoint) bool {
	// Only an address of its own can a machine bind.
	conn, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", net.JoinHostPort(e.URL.Hostname(), "0"))
	return err == nil && conn.Close() == nil
}

// prometheusOptions says what the embedded Prometheus keeps, scrapes and notifies.
func (m *monitoring) prometheusOptions(log *slog.Logger) (embedded.Options, error) {
	if m.RetentionSize < 0 {
		return embedded.Options{}, errors.New("--retention-size is negative; give a size like 10GiB, or 0 for no limit")
	}
	opts := embedded.Options{
		DataDir:         m.DataDir,
		Retention:       time.Duration(m.Retention),
		MaxBytes:        int64(m.RetentionSize),
		RetentionNotice: 10 * time.Minute,
		ListenAddress:   m.ListenAddress,
		WebConfigFile:   m.WebConfigFile,
		ScrapeInterval:  m.ScrapeInterval,
		Logger:          log,
	}
	add := func(job string, endpoints ...enginepage.Endpoint) {
		for _, e := range endpoints {
			opts.Targets = append(opts.Targets, embedded.Target{Job: job, Endpoint: e})
		}
	}
	add(embedded.EngineJob, m.pages.Engines...)
	add("lmcache", m.pages.LMCache...)
	for i, rawURL := range m.ScrapeURLs {
		endpoint, err := enginepage.ParseEndpoint(rawURL)
		if err != nil {
			return embedded.Options{}, fmt.Errorf("--scrape-url number %d: %w", i+1, err)
		}
		add("extra", endpoint)
	}
	for i, rawURL := range m.AlertmanagerURLs {
		alertmanager, err := embedded.ParseAlertmanager(rawURL)
		if err != nil {
			return embedded.Options{}, fmt.Errorf("--alertmanager-url number %d: %w", i+1, err)
		}
		opts.Alertmanagers = append(opts.Alertmanagers, alertmanager)
	}
	if m.served != nil {
		launcher, err := enginepage.ParseEndpoint(m.served.url)
		if err != nil {
			return embedded.Options{}, fmt.Errorf("--launcher.listen-address: %w", err)
		}
		add("launcher", launcher)
	}
	if m.Tap.TapAddress != "" {
		tap, err := enginepage.ParseEndpoint(localURL(m.TapMetricsAddress))
		if err != nil {
			return embedded.Options{}, fmt.Errorf("--tap.metrics-address: %w", err)
		}
		add("tap", tap)
	}
	sidecar, err := enginepage.ParseEndpoint(m.sidecar.URL())
	sidecar.Name = "localhost" // Its port changes at every start, and its series must not.
	add("exporter", sidecar)
	return opts, err
}
