package exporter

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"gpubooster/internal/listen"
)

// Serve polls at every interval and answers on server, until ctx ends or a
// server fails. Any tap then drains, while its metrics can still be read. Serve
// closes both servers.
func (e *Exporter) Serve(ctx context.Context, server *listen.Server, interval time.Duration, log *slog.Logger) error {
	defer server.Close()
	handler, err := e.Handler()
	if err != nil {
		return err
	}
	server.Serve(handler, log)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Wait(ctx) })
	group.Go(func() error {
		e.Run(ctx, interval)
		return nil
	})
	if e.tap != nil {
		group.Go(func() error { return e.tap.serve(ctx) })
	}
	return group.Wait()
}
