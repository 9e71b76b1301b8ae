package exporter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/exporter/tap"
	"gpubooster/internal/config"
	"gpubooster/internal/listen"
)

// TapFlags are the command-line flags of every command that can run a tap.
type TapFlags struct {
	TapAddress string        `name:"tap.listen-address" placeholder:"ADDRESS" help:"Forward requests from this address to the engine, and measure what clients get."`
	TapAllow   []string      `name:"tap.allow" placeholder:"PATH" help:"Another path to forward, such as /version. Repeat for each one."`
	TapDrain   time.Duration `name:"tap.drain-timeout" default:"30s" help:"How long running requests may take after a stop."`
	TapConfig  string        `name:"tap.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS for the tap."`
}

// A Tapped is a tap with the port on which it listens.
type Tapped struct {
	*listen.Server
	tap   *tap.Tap
	drain time.Duration
}

// Check returns an error if the flags cannot work with these engines.
func (f *TapFlags) Check(pages Pages) error {
	switch {
	case f.TapAddress == "":
		return nil
	case len(pages.Engines) != 1:
		return errors.New("--tap.listen-address needs exactly one engine, as a tap does not spread requests; run a booster-exporter with a tap for each")
	case slices.ContainsFunc(f.TapAllow, func(path string) bool { return !strings.HasPrefix(path, "/") }):
		return errors.New("--tap.allow takes a whole path, like /version")
	default:
		return nil
	}
}

// Open starts the tap, or returns nil if none was asked for. Its buckets have an
// edge at every target in the configuration file.
func (f *TapFlags) Open(ctx context.Context, pages Pages, configPath string, log *slog.Logger) (*Tapped, error) {
	if err := f.Check(pages); err != nil || f.TapAddress == "" {
		return nil, err
	}
	cfg, err := config.Load(configPath)
	if err != nil {
		return nil, err
	}
	server, err := listen.Open(ctx, f.TapAddress, f.TapConfig)
	if err != nil {
		return nil, fmt.Errorf("the tap: %w", listen.Blame(err, "--tap.listen-address"))
	}
	t := &Tapped{server, tap.New(tap.Options{Engine: pages.Engines[0].Base(), Allow: f.TapAllow, Objectives: cfg.All(), Logger: log}), f.TapDrain}
	server.Serve(t.tap, log)
	return t, nil
}

// collectTap labels the tap's metrics with its engine, and with the model that the
// engine's own series name. What clients ask for could be anything.
func (e *Exporter) collectTap(ch chan<- prometheus.Metric) {
	w, name := e.watchers[0], ""
	if served := w.onlyModel.Load(); served != nil {
		name = *served
	}
	prometheus.WrapCollectorWith(prometheus.Labels{engineLabel: w.Name, modelLabel: name}, e.tap.tap).Collect(ch)
}
