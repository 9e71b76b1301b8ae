package exporter

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"gpubooster/internal/listen"
)

// Serve polls at every interval and answers on server, until ctx ends or the
// server fails. It closes the server.
func (e *Exporter) Serve(ctx context.Context, server *listen.Server, interval time.Duration, log *slog.Logger) error {
	defer server.Close()
	handler, err := e.Handler()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var polling sync.WaitGroup
	defer polling.Wait()
	defer stop()
	polling.Go(func() { e.Run(ctx, interval) })
	server.Serve(handler, log)
	return server.Wait(ctx)
}
