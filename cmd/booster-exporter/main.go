// Booster-exporter serves GPU readings, cache hit ratios and energy per token.
package main

import (
	"context"
	"log/slog"
	"os"
	"runtime"

	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/internal/listen"
)

type grammar struct {
	cli.Globals
	exporter.Flags

	ListenAddress string `name:"web.listen-address" default:"127.0.0.1:9410" help:"Address of the metrics page. Use :9410 for every interface."`
	WebConfigFile string `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth."`
}

const description = `Export GPU readings, cache hit ratios and energy per token to Prometheus.

  booster-exporter
  booster-exporter --engine-url http://localhost:8000 --engine-gpus all
  booster-exporter --engine-url localhost:8000 --engine-gpus 0,1 --engine-url localhost:8001 --engine-gpus 2,3`

// Run serves until a signal stops it.
func (g *grammar) Run(ctx context.Context, log *slog.Logger) error {
	opts, _, err := g.Options(log)
	if err != nil {
		return err
	}
	server, err := listen.Open(ctx, g.ListenAddress, g.WebConfigFile)
	if err != nil {
		return err
	}
	// The runtime keeps caches for each processor, and a GPU host has hundreds.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	log.Info("Serving metrics", "url", server.URL()+"/metrics")
	return exporter.New(opts).Serve(ctx, server, g.PollInterval, log)
}

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster-exporter", description, &grammar{}) }
