package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"

	"gpubooster/internal/cli"
	"gpubooster/internal/embedded"
)

// defaultPrometheusURL is where booster-analyze looks unless told otherwise.
const defaultPrometheusURL = "http://127.0.0.1:9090"

// upCommand scrapes model servers into an embedded Prometheus until it is stopped.
type upCommand struct {
	// The URLs are parsed in Run, because kong quotes a value that it rejects.
	EngineURLs     []string         `name:"engine-url" env:"BOOSTER_ENGINE_URL" sep:" " required:"" placeholder:"URL" help:"A model server's base URL, /v1 URL or metrics URL. Repeat for each replica."`
	DataDir        string           `default:"booster-data" help:"Folder that keeps the history."`
	ScrapeInterval time.Duration    `default:"5s" help:"How often to read each server's metrics."`
	Retention      model.Duration   `default:"90d" help:"How much history to keep; 0 for no limit."`
	RetentionSize  units.Base2Bytes `default:"10GiB" help:"Drop the oldest history once the data folder is this large; 0 for no limit."`
	ListenAddress  string           `name:"web.listen-address" default:"127.0.0.1:9090" help:"Address of the Prometheus API."`
	WebConfigFile  string           `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth."`
}

// Run returns nil when a signal stops it.
func (c *upCommand) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	opts, err := c.options(log)
	if err != nil {
		return err
	}
	server, err := embedded.Start(ctx, opts)
	switch {
	case errors.Is(err, context.Canceled):
		return nil
	case errors.Is(err, embedded.ErrPortBusy):
		return fmt.Errorf("%w; stop it, or choose another with --web.listen-address", err)
	case errors.Is(err, embedded.ErrDataLocked):
		return fmt.Errorf("%w; stop the other booster or Prometheus, or choose another folder with --data-dir", err)
	case err != nil:
		return err
	}
	c.announce(streams.Err, server.URL())
	return errors.Join(server.Wait(ctx), server.Close())
}

func (c *upCommand) options(log *slog.Logger) (embedded.Options, error) {
	if len(c.EngineURLs) == 0 {
		return embedded.Options{}, errors.New("--engine-url is empty; give a URL like http://localhost:8000")
	}
	if c.RetentionSize < 0 {
		return embedded.Options{}, errors.New("--retention-size is negative; give a size like 10GiB, or 0 for no limit")
	}
	opts := embedded.Options{
		DataDir:        c.DataDir,
		Retention:      time.Duration(c.Retention),
		MaxBytes:       int64(c.RetentionSize),
		ListenAddress:  c.ListenAddress,
		WebConfigFile:  c.WebConfigFile,
		ScrapeInterval: c.ScrapeInterval,
		Logger:         log,
	}
	for i, rawURL := range c.EngineURLs {
		target, err := embedded.EngineTarget(rawURL)
		if err != nil {
			return embedded.Options{}, fmt.Errorf("--engine-url number %d: %w", i+1, err)
		}
		opts.Targets = append(opts.Targets, target)
	}
	return opts, nil
}

// announce tells the user what is running and what to run next.
func (c *upCommand) announce(w io.Writer, serverURL string) {
	analyze := "booster-analyze --range 1h"
	if serverURL != defaultPrometheusURL {
		analyze += " --prometheus-url " + serverURL
	}
	fmt.Fprintf(w, `Recording metrics every %s into %s. Stop with Ctrl-C.
Prometheus API, for Grafana too: %s

Leave this running and, once the server has had some traffic, get a report with:

    %s

`, c.ScrapeInterval, c.DataDir, serverURL, analyze)
}
