package stack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"gpubooster/exporter"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/listen"
	"gpubooster/launcher/supervise/proctree"
)

func (c *UpCommand) tapClaim() string { return "tap-" + c.Tap.TapAddress }

// tapDigest identifies a tap's engine, its settings and the targets that are its bucket edges.
func (c *UpCommand) tapDigest(pages exporter.Pages) (string, error) {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return "", err
	}
	var targets []string
	for _, o := range cfg.All() {
		targets = append(targets, fmt.Sprint(o.Figure.Name, o.Target))
	}
	slices.Sort(targets)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %v %s %q", pages.Engines[0].Base(), c.Tap, c.TapMetricsAddress, targets))), nil
}

// runTap is the body of the tap's process: an exporter that reads no GPU.
func (c *UpCommand) runTap(ctx context.Context, log *slog.Logger) error {
	// It is on the request path, so a lost terminal or log pipe must not end it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	cli.LimitProcessors(4)
	plans, err := c.plans()
	if err != nil {
		return err
	}
	flags := c.exporterFlags(plans)
	flags.GPUs, flags.EngineGPUs, flags.LMCacheURLs = "none", nil, nil
	opts, pages, err := flags.Options(log)
	if err != nil {
		return err
	}
	digest, err := c.tapDigest(pages)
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
	claim, err := c.Supervision.Claim(ctx, c.tapClaim(), log)
	if err != nil {
		return err
	}
	defer claim.Close()
	claim.Publish(proctree.Notice{URL: server.URL(), Serves: pages.Engines[0].Name, Digest: digest, OfStack: true})
	opts.QuietPages = true
	log.Info("Send your clients to the tap", "url", opts.Tap.URL())
	return exporter.New(opts).Serve(ctx, server, flags.PollInterval, log)
}

// reserveTap returns nil if no tap was asked for.
func (c *UpCommand) reserveTap(ctx context.Context, pages exporter.Pages, log *slog.Logger) (*part, error) {
	if err := c.Tap.Check(pages); err != nil || c.Tap.TapAddress == "" {
		return nil, err
	}
	digest, err := c.tapDigest(pages)
	if err != nil {
		return nil, err
	}
	tap := &part{role: tapRole, claim: c.tapClaim(), supervision: &c.Supervision}
	return tap, tap.reserve(ctx, digest, log)
}

// ensureTap returns once the tap has its ports.
func ensureTap(ctx context.Context, tap *part, log *slog.Logger) error {
	if err := tap.ensure(log); err != nil || tap.child == nil {
		return err
	}
	for ctx.Err() == nil && !tap.isClaimedBy(tap.child.Pid) {
		select {
		case <-tap.ended:
			return errors.New("the tap did not start")
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// keepTap starts the tap again whenever it ends, until ctx does.
func keepTap(ctx context.Context, tap *part, log *slog.Logger) {
	for tap.guard != nil && tap.awaitEnd(ctx, func() {}) {
		log.Error("The tap has ended; starting it again", "err", tap.err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if err := tap.start(); err != nil {
			log.Error("Cannot start the tap", "err", err)
		}
	}
}
