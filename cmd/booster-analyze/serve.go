package main

import (
	"context"
	"log/slog"

	"gpubooster/analyzer"
	"gpubooster/analyzer/service"
	"gpubooster/internal/listen"
)

type serveCommand struct {
	service.Flags
	ListenAddress string `name:"web.listen-address" default:"127.0.0.1:9412" help:"Address of the page, the API and the metrics."`
	WebConfigFile string `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth."`
}

// Run serves until a signal stops it.
func (c *serveCommand) Run(ctx context.Context, g *grammar, log *slog.Logger) error {
	opts, err := c.Options(log)
	if err != nil {
		return err
	}
	cfg, err := g.load()
	if err != nil {
		return err
	}
	opts.PageURL = string(cfg.Alerts.PageURL)
	a, err := analyzer.New(cfg)
	if err != nil {
		return err
	}
	server, err := listen.Open(ctx, c.ListenAddress, c.WebConfigFile)
	if err != nil {
		return err
	}
	log.Info("Serving reports", "url", server.URL())
	return service.New(ctx, a, opts).Serve(ctx, server)
}
