// Package stack runs the processes of one host: a model under its launcher, the tap,
// the exporter, a Prometheus with our rules, and the report page.
package stack

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"gpubooster/analyzer/service"
	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/launcher"
)

// UpCommand runs the whole stack until it is stopped. What must outlive a fault
// in monitoring runs in a child: the same command line, with a role.
type UpCommand struct {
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

	Role role `hidden:""`
	// Replica is the launcher's flag of the same name.
	Replica *int `hidden:"" env:"BOOSTER_REPLICA"`
}

// Run returns nil when a signal stops it.
func (c *UpCommand) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	switch c.Role {
	case launcherRole:
		return c.launchCommand().Run(ctx, streams)
	case tapRole:
		return c.runTap(ctx, log)
	}
	// A closed terminal is a stop, unless nohup has asked otherwise. A closed log pipe is not.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}

	served, err := c.reserveModel(ctx, log)
	if err != nil {
		return err
	}
	if served != nil {
		defer served.release()
	}
	// A busy port or a bad file must show before a model has loaded for minutes.
	monitoring, err := c.startMonitoring(ctx, served, log)
	if errors.Is(err, context.Canceled) {
		return nil
	} else if err != nil {
		return err
	}
	tap, err := c.reserveTap(ctx, monitoring.pages, log)
	defer tap.release()
	if err == nil && tap != nil {
		err = ensureTap(ctx, tap, log)
	}
	if err == nil && served != nil {
		err = served.ensure(log)
	}
	if err != nil {
		// A tap that was there before goes on serving.
		if tap != nil && !tap.wasFound() {
			err = errors.Join(err, tap.stop())
		}
		return errors.Join(err, monitoring.stop())
	}
	monitoring.announce(streams.Err)
	err = c.serve(ctx, tap, monitoring, streams, log)
	// The stop follows the way of a request, and monitoring records it.
	return errors.Join(err, tap.stop(), served.stop(log), monitoring.stop())
}

// serve returns when ctx ends, or when the model does not start. A failure of monitoring
// ends it only if there is nothing on the request path to keep alive.
func (c *UpCommand) serve(ctx context.Context, tap *part, m *monitoring, streams cli.Streams, log *slog.Logger) error {
	if m.served == nil && tap == nil {
		return c.attend(ctx, m, streams, log)
	}
	group, ctx := errgroup.WithContext(ctx)
	if m.served != nil {
		group.Go(func() error { return m.served.watch(ctx, log) })
	}
	if tap != nil {
		group.Go(func() error {
			keepTap(ctx, tap, log)
			return nil
		})
	}
	group.Go(func() error {
		if err := c.attend(ctx, m, streams, log); err != nil {
			log.Error("Monitoring has stopped, and the model goes on serving", "err", err)
		}
		<-ctx.Done()
		return nil
	})
	return group.Wait()
}

// attend runs any benchmark and returns when ctx ends or monitoring fails.
func (c *UpCommand) attend(ctx context.Context, m *monitoring, streams cli.Streams, log *slog.Logger) error {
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
