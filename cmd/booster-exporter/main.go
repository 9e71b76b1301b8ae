// Booster-exporter serves GPU readings, cache hit ratios and energy per token.
package main

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/internal/listen"
)

type grammar struct {
	cli.Globals
	exporter.Flags
	exporter.TapFlags
	Config string `placeholder:"FILE" env:"BOOSTER_CONFIG" help:"Configuration file whose targets become bucket edges of the tap. Default: booster.yaml, if there is one."`

	ListenAddress string `name:"web.listen-address" default:"127.0.0.1:9410" help:"Address of the metrics page. Use :9410 for every interface."`
	WebConfigFile string `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth."`
}

const description = `Export GPU readings, cache hit ratios and energy per token to Prometheus.

  booster-exporter
  booster-exporter --engine-url http://localhost:8000 --engine-gpus all
  booster-exporter --engine-url localhost:8000 --engine-gpus 0,1 --engine-url localhost:8001 --engine-gpus 2,3

Exit status: 0 stopped, 2 the job could not be done.`

// Run serves until a signal stops it.
func (g *grammar) Run(ctx context.Context, log *slog.Logger) error {
	opts, pages, err := g.Options(log)
	if err != nil {
		return err
	}
	server, err := listen.Open(ctx, g.ListenAddress, g.WebConfigFile)
	if err != nil {
		return err
	}
	if opts.Tap, err = g.Open(ctx, pages, g.Config, log); err != nil {
		return errors.Join(err, server.Close())
	}
	if opts.Tap == nil {
		cli.LimitProcessors(1)
	} else {
		cli.LimitProcessors(4)
	}
	log.Info("Serving metrics", "url", server.URL()+"/metrics")
	if opts.Tap != nil {
		log.Info("Forwarding to the engine", "from", opts.Tap.URL(), "to", pages.Engines[0].Name)
	}
	return exporter.New(opts).Serve(ctx, server, g.PollInterval, log)
}

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster-exporter", description, &grammar{}) }
