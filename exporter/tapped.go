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

	TapRecord      string `name:"tap.record" placeholder:"FILE" help:"Add a line to this trace for each generation: its time, its lengths and keyed hashes of its prompt, but no text."`
	TapRecordMiB   int64  `name:"tap.record-max-mib" default:"1024" help:"Size of the trace at which recording ends, in MiB."`
	TapRecordBlock int    `name:"tap.record-block-tokens" default:"16" help:"Tokens in each hashed block. Other tools that read Mooncake traces expect 512."`
}

// The limits on a trace are those of booster-loadtest, which reads it.
const mostTraceMiB, mostBlockTokens = 2048, 1 << 16

// A Tapped is a tap with the port on which it listens.
type Tapped struct {
	*listen.Server
	tap   *tap.Tap
	drain time.Duration
	// recorder is nil unless a trace was asked for.
	recorder *tap.Recorder
}

// Check returns an error if the flags cannot work with these engines.
func (f *TapFlags) Check(pages Pages) error {
	switch {
	case f.TapAddress == "" && f.TapRecord != "":
		return errors.New("--tap.record needs --tap.listen-address, and clients that send their requests there")
	case f.TapAddress == "":
		return nil
	case len(pages.Engines) != 1:
		return errors.New("--tap.listen-address needs exactly one engine, as a tap does not spread requests; run a booster-exporter with a tap for each")
	case slices.ContainsFunc(f.TapAllow, func(path string) bool { return !strings.HasPrefix(path, "/") }):
		return errors.New("--tap.allow takes a whole path, like /version")
	case f.TapRecord != "" && (f.TapRecordMiB < 1 || f.TapRecordMiB > mostTraceMiB):
		return fmt.Errorf("--tap.record-max-mib must be from 1 to %d", mostTraceMiB)
	case f.TapRecord != "" && (f.TapRecordBlock < 1 || f.TapRecordBlock > mostBlockTokens):
		return fmt.Errorf("--tap.record-block-tokens must be from 1 to %d", mostBlockTokens)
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
	t := &Tapped{Server: server, drain: f.TapDrain}
	if f.TapRecord != "" {
		t.recorder, err = tap.NewRecorder(tap.RecordOptions{Path: f.TapRecord, MaxBytes: f.TapRecordMiB << 20, BlockTokens: f.TapRecordBlock, Logger: log})
		if err != nil {
			return nil, errors.Join(fmt.Errorf("--tap.record: %w", err), server.Close())
		}
	}
	t.tap = tap.New(tap.Options{Engine: pages.Engines[0].Base(), Allow: f.TapAllow, Objectives: cfg.All(), Recorder: t.recorder, Logger: log})
	server.Serve(t.tap, log)
	return t, nil
}

// serve forwards requests until ctx ends or the server fails, and then lets those that run finish.
func (t *Tapped) serve(ctx context.Context) error {
	defer t.Close()
	err := t.Wait(ctx)
	if t.Drain(t.drain); t.recorder != nil {
		err = errors.Join(err, t.recorder.Close())
	}
	return err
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
