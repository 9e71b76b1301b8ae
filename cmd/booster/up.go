package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"gpubooster/analyzer/service"
	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/launcher"
)

// upCommand runs the whole stack until it is stopped. What must outlive a fault
// in monitoring runs in a child: the same command line, with a role.
type upCommand struct {
	Config    string `placeholder:"FILE" env:"BOOSTER_CONFIG" help:"Configuration file. Default: booster.yaml, if there is one."`
	Benchmark bool   `help:"Run the default load test once the model is ready, and print its table."`

	Exporter   exporter.Flags `embed:"" group:"Monitoring"`
	ScrapeURLs []string       `name:"scrape-url" sep:" " group:"Monitoring" placeholder:"URL" help:"Another metrics page to record, such as that of a GPU exporter on the engine's host. Repeat for each one."`

	Tap               exporter.TapFlags `embed:"" group:"Latency tap"`
	TapMetricsAddress string            `name:"tap.metrics-address" default:"127.0.0.1:9413" group:"Latency tap" help:"Address of the tap's own metrics."`

	Launch          launcher.Flags            `embed:"" group:"Starting a model"`
	Supervision     launcher.SupervisionFlags `embed:"" group:"Starting a model"`
	LauncherAddress string                    `name:"launcher.listen-address" default:"127.0.0.1:9411" group:"Starting a model" help:"Address of the launcher's metrics and readiness."`
	Command         []string                  `arg:"" optional:"" help:"After --, further flags of vllm serve, or another command that serves at --engine-url."`

	Rules            []string `sep:"none" group:"Alerts" placeholder:"FILE" help:"A Prometheus rule file or PrometheusRule to evaluate beside our rules. Repeat for each one."`
	AlertmanagerURLs []string `name:"alertmanager-url" sep:" " group:"Alerts" placeholder:"URL" env:"BOOSTER_ALERTMANAGER_URL" help:"An Alertmanager to send alerts to. Repeat for each one."`

	Report        service.Flags `embed:"" group:"Reports"`
	ReportAddress string        `name:"report.listen-address" default:"127.0.0.1:9412" group:"Reports" help:"Address of the report page."`

	DataDir        string           `default:"booster-data" group:"History" help:"Folder that keeps the history."`
	ScrapeInterval time.Duration    `default:"5s" group:"History" help:"How often to read each server's metrics."`
	Retention      model.Duration   `default:"90d" group:"History" help:"How much history to keep; 0 for no limit."`
	RetentionSize  units.Base2Bytes `default:"10GiB" group:"History" help:"Drop the oldest history once the data folder is this large; 0 for no limit."`
	ListenAddress  string           `name:"web.listen-address" default:"127.0.0.1:9090" group:"History" help:"Address of the Prometheus API."`
	WebConfigFile  string           `name:"web.config.file" group:"History" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth, for the report page too."`

	Role string `hidden:""`
}

// Run returns nil when a signal stops it.
func (c *upCommand) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	switch c.Role {
	case launcherRole:
		return c.launchCommand().Run(ctx, streams)
	case tapRole:
		return c.runTap(ctx, log)
	}
	deployment, err := c.deployment(ctx)
	if err != nil {
		return err
	}
	// A busy port or a bad file must show before a model has loaded for minutes.
	monitoring, err := c.startMonitoring(ctx, deployment, log)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	tap, err := c.startTap(ctx, monitoring.pages, log)
	if err == nil && deployment != nil {
		err = deployment.start(log)
	}
	if err != nil {
		return errors.Join(err, tap.stop(), monitoring.stop())
	}
	monitoring.announce(streams.Err)
	if deployment == nil && tap == nil {
		return errors.Join(c.attend(ctx, monitoring, streams, log), monitoring.stop())
	}

	group, gctx := errgroup.WithContext(ctx)
	if deployment != nil {
		group.Go(func() error { return deployment.watch(gctx, log) })
	}
	if tap != nil {
		group.Go(func() error { return tap.keep(gctx, log) })
	}
	group.Go(func() error {
		if err := c.attend(gctx, monitoring, streams, log); err != nil {
			log.Error("Monitoring has stopped, and the model goes on serving", "err", err)
		}
		return nil
	})
	// The stop follows the way of a request, and monitoring records it.
	return errors.Join(group.Wait(), tap.stop(), deployment.stop(log), monitoring.stop())
}

// attend runs any benchmark and returns when ctx ends or monitoring fails.
func (c *upCommand) attend(ctx context.Context, m *monitoring, streams cli.Streams, log *slog.Logger) error {
	if c.Benchmark {
		if err := m.benchmark(ctx, streams, log); err != nil && ctx.Err() == nil {
			log.Error("The benchmark failed", "err", err)
		}
	}
	select {
	case <-ctx.Done():
		return nil
	case <-m.running.Done():
		return context.Cause(m.running)
	}
}
