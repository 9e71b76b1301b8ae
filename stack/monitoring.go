package stack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"

	"gpubooster/analyzer"
	"gpubooster/analyzer/service"
	"gpubooster/exporter"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/listen"
)

// monitoring is the exporter, the embedded Prometheus with its rules, and the
// report page.
type monitoring struct {
	*UpCommand
	// served is nil if the engines are somebody else's.
	served *servedModel
	cfg    *config.Config
	pages  exporter.Pages

	sidecar, page *listen.Server
	prometheus    *embedded.Server

	// running ends when a part fails or cancel is called.
	running context.Context
	cancel  context.CancelFunc
	parts   *errgroup.Group
}

// startMonitoring checks every setting and takes every port before it opens the
// data folder. ctx bounds only the start.
func (c *UpCommand) startMonitoring(ctx context.Context, served *servedModel, log *slog.Logger) (_ *monitoring, err error) {
	alerting, err := newAlerting(c.Config, c.Rules, log)
	if err != nil {
		return nil, err
	}
	alerting.cfg.UseProfile(c.Launch.Profile)
	m := &monitoring{UpCommand: c, served: served, cfg: alerting.cfg}
	sidecar, err := m.exporterOptions(log)
	if err != nil {
		return nil, err
	}
	reports, err := c.Report.Options(log)
	if err != nil {
		return nil, err
	}

	reports.IsScraping, reports.PageURL = true, string(m.cfg.Alerts.PageURL)

	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	m.cancel = cancel
	m.parts, m.running = errgroup.WithContext(lasting)
	defer func() {
		if err != nil {
			err = errors.Join(err, m.stop())
		}
	}()
	if m.sidecar, err = listen.Open(ctx, "", ""); err != nil {
		return nil, err
	}
	if m.page, err = listen.Open(ctx, c.ReportAddress, c.WebConfigFile); err != nil {
		return nil, listen.Blame(err, "--report.listen-address")
	}
	if err := m.startPrometheus(ctx, log); err != nil {
		return nil, err
	}
	if err := alerting.start(ctx, m.prometheus); err != nil {
		return nil, err
	}
	a, err := analyzer.New(alerting.cfg)
	if err != nil {
		return nil, err
	}
	m.parts.Go(func() error { return exporter.New(sidecar).Serve(m.running, m.sidecar, c.Exporter.PollInterval, log) })
	m.parts.Go(func() error { return service.New(m.running, a, reports).Serve(m.running, m.page) })
	m.parts.Go(func() error { return m.prometheus.Wait(m.running) })
	m.parts.Go(func() error {
		alerting.keepFitted(m.running, scrapesPerFit*c.ScrapeInterval)
		return nil
	})
	return m, nil
}

func (m *monitoring) exporterOptions(log *slog.Logger) (opts exporter.Options, err error) {
	flags := m.Exporter
	if m.served != nil {
		flags = m.exporterFlags(m.served.plans)
	}
	if opts, m.pages, err = flags.Options(log); err != nil {
		return opts, err
	}
	opts.QuietPages = true // The scraper already says which pages answer.
	mapped := slices.ContainsFunc(opts.Engines, func(e exporter.Engine) bool { return e.GPUs != nil })
	if flags.GPUs == "" && !mapped && !slices.ContainsFunc(m.pages.Engines, isOnThisHost) {
		opts.GPUs.Open = nil
		log.Info("No engine is on this host, so its GPUs are not read; add a GPU exporter with --scrape-url, or give --gpus all")
	}
	return opts, nil
}

func (m *monitoring) startPrometheus(ctx context.Context, log *slog.Logger) error {
	opts, err := m.prometheusOptions(log)
	if err != nil {
		return err
	}
	if m.prometheus, err = embedded.Start(ctx, opts); errors.Is(err, embedded.ErrDataLocked) {
		return fmt.Errorf("%w; stop the other booster or Prometheus, or choose another folder with --data-dir", err)
	}
	return err
}

// stop ends the parts that have started, the storage last.
func (m *monitoring) stop() error {
	m.cancel()
	_ = m.parts.Wait() // A part's failure was reported when it ended m.running.
	var err error
	for _, server := range []*listen.Server{m.sidecar, m.page} {
		if server != nil {
			err = errors.Join(err, server.Close())
		}
	}
	if m.prometheus != nil {
		err = errors.Join(err, m.prometheus.Close())
	}
	return err
}

// announce tells the user what is running and what to run next.
func (m *monitoring) announce(w io.Writer) {
	analyze := "booster-analyze --range 1h"
	if url := m.prometheus.URL(); url != config.DefaultPrometheusURL {
		analyze += " --prometheus-url " + url
	}
	alerts := "Alerts are logged here; --alertmanager-url sends them on."
	if len(m.AlertmanagerURLs) > 0 {
		alerts = "Alerts are logged here and sent to Alertmanager."
	}
	fmt.Fprintf(w, `Recording metrics every %s into %s. Stop with Ctrl-C.
Report page: %s
Prometheus API, for Grafana too: %s
%s

Leave this running. Once the server has had some traffic, open the page or run:

    %s

`, m.ScrapeInterval, m.DataDir, m.page.URL(), m.prometheus.URL(), alerts, analyze)
}
