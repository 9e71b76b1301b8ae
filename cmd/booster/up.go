package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/internal/embedded"
	"gpubooster/internal/listen"
)

// defaultPrometheusURL is where booster-analyze looks unless told otherwise.
const defaultPrometheusURL = "http://127.0.0.1:9090"

// upCommand runs the exporter, scrapes it and the model servers into an
// embedded Prometheus, and evaluates alert rules there until it is stopped.
type upCommand struct {
	exporter.Flags
	ScrapeURLs []string `name:"scrape-url" sep:" " placeholder:"URL" help:"Another metrics page to record, such as that of a GPU exporter on the engine's host. Repeat for each one."`

	Config           string   `placeholder:"FILE" env:"BOOSTER_CONFIG" help:"Configuration file with the objectives to alert on. Default: booster.yaml, if there is one."`
	Rules            []string `sep:"none" placeholder:"FILE" help:"A Prometheus rule file or PrometheusRule to evaluate beside our rules. Repeat for each one."`
	AlertmanagerURLs []string `name:"alertmanager-url" sep:" " placeholder:"URL" env:"BOOSTER_ALERTMANAGER_URL" help:"An Alertmanager to send alerts to. Repeat for each one."`

	DataDir        string           `default:"booster-data" help:"Folder that keeps the history."`
	ScrapeInterval time.Duration    `default:"5s" help:"How often to read each server's metrics."`
	Retention      model.Duration   `default:"90d" help:"How much history to keep; 0 for no limit."`
	RetentionSize  units.Base2Bytes `default:"10GiB" help:"Drop the oldest history once the data folder is this large; 0 for no limit."`
	ListenAddress  string           `name:"web.listen-address" default:"127.0.0.1:9090" help:"Address of the Prometheus API."`
	WebConfigFile  string           `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth."`
}

// Run returns nil when a signal stops it.
func (c *upCommand) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	if len(c.EngineURLs) == 0 {
		return errors.New("give the model server's address, as in --engine-url http://localhost:8000")
	}
	alerting, err := newAlerting(c.Config, c.Rules, log)
	if err != nil {
		return err
	}
	sidecar, pages, err := c.Options(log)
	if err != nil {
		return err
	}
	sidecar.QuietPages = true // The scraper already says which pages answer.
	mapped := slices.ContainsFunc(sidecar.Engines, func(e exporter.Engine) bool { return e.GPUs != nil })
	if c.GPUs == "" && !mapped && !slices.ContainsFunc(pages.Engines, isOnThisHost) {
		sidecar.GPUs.Open = nil
		log.Info("No engine is on this host, so its GPUs are not read; add a GPU exporter with --scrape-url, or give --gpus all")
	}
	sidecarServer, err := listen.Open(ctx, "", "")
	if err != nil {
		return err
	}
	defer sidecarServer.Close()

	opts, err := c.prometheusOptions(pages, sidecarServer.URL(), log)
	if err != nil {
		return err
	}
	server, err := embedded.Start(ctx, opts)
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, embedded.ErrDataLocked):
		return fmt.Errorf("%w; stop the other booster or Prometheus, or choose another folder with --data-dir", err)
	case err != nil:
		return err
	}
	if err := alerting.start(ctx, server); err != nil {
		return errors.Join(err, server.Close())
	}
	c.announce(streams.Err, server.URL())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return exporter.New(sidecar).Serve(ctx, sidecarServer, c.PollInterval, log) })
	group.Go(func() error {
		alerting.keepFitted(ctx, scrapesPerFit*c.ScrapeInterval)
		return nil
	})
	group.Go(func() error { return errors.Join(server.Wait(ctx), server.Close()) })
	return group.Wait()
}

// announce tells the user what is running and what to run next.
func (c *upCommand) announce(w io.Writer, serverURL string) {
	analyze := "booster-analyze --range 1h"
	if serverURL != defaultPrometheusURL {
		analyze += " --prometheus-url " + serverURL
	}
	alerts := "Alerts are logged here; --alertmanager-url sends them on."
	if len(c.AlertmanagerURLs) > 0 {
		alerts = "Alerts are logged here and sent to Alertmanager."
	}
	fmt.Fprintf(w, `Recording metrics every %s into %s. Stop with Ctrl-C.
Prometheus API, for Grafana too: %s
%s

Leave this running and, once the server has had some traffic, get a report with:

    %s

`, c.ScrapeInterval, c.DataDir, serverURL, alerts, analyze)
}
