package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/internal/listen"
)

const tapRole = "tap"

// runTap is the body of the tap's process: an exporter that reads no GPU.
func (c *upCommand) runTap(ctx context.Context, log *slog.Logger) error {
	// It is on the request path, so a lost terminal or log pipe must not end it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	cli.LimitProcessors(4)
	flags := c.Exporter
	if d, err := c.deployment(ctx); err != nil {
		return err
	} else if d != nil {
		d.describe(&flags)
	}
	flags.GPUs, flags.EngineGPUs, flags.LMCacheURLs = "none", nil, nil
	opts, pages, err := flags.Options(log)
	if err != nil {
		return err
	}
	if opts.Tap, err = c.Tap.Open(ctx, pages, c.Config, log); err != nil {
		return err
	}
	server, err := listen.Open(ctx, c.TapMetricsAddress, "")
	if err != nil {
		return listen.Blame(err, "--tap.metrics-address")
	}
	opts.QuietPages = true
	log.Info("Send your clients to the tap", "url", opts.Tap.URL())
	return exporter.New(opts).Serve(ctx, server, flags.PollInterval, log)
}

// A tapProcess is the tap that this process started, and starts again.
type tapProcess struct{ *child }

// startTap returns nil if no tap was asked for, or one from an earlier run is still there.
func (c *upCommand) startTap(ctx context.Context, pages exporter.Pages, log *slog.Logger) (*tapProcess, error) {
	if err := c.Tap.Check(pages); err != nil || c.Tap.TapAddress == "" {
		return nil, err
	}
	health := localURL(c.TapMetricsAddress) + "/-/healthy"
	if answers(ctx, health) {
		log.Warn("A tap from an earlier run still answers; it stays as it is, and is not stopped with this one", "metrics", c.TapMetricsAddress)
		return nil, nil
	}
	started, err := startChild(tapRole)
	if err != nil {
		return nil, err
	}
	for ctx.Err() == nil && !answers(ctx, health) {
		select {
		case <-started.ended:
			return nil, errors.New("the tap did not start")
		case <-time.After(10 * time.Millisecond):
		}
	}
	return &tapProcess{started}, nil
}

// keep starts the tap again whenever it ends, until ctx does.
func (t *tapProcess) keep(ctx context.Context, log *slog.Logger) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-t.ended:
		}
		log.Error("The tap has ended; starting it again", "err", t.err)
		time.Sleep(time.Second)
		if again, err := startChild(tapRole); err == nil {
			t.child = again
		}
	}
}

func (t *tapProcess) stop() error {
	if t == nil {
		return nil
	}
	return t.child.stop()
}
