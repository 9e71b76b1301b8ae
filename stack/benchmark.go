package stack

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/report"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
	"gpubooster/stack/loaddiagnosis"
)

// benchmark waits for the model, runs the default load test and prints its table.
func (m *monitoring) benchmark(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	opts := loadtest.Defaults()
	opts.Endpoints, opts.Metrics, opts.APIKey, opts.Objectives, opts.Logger = m.pages.Engines, m.pages.Engines, os.Getenv("VLLM_API_KEY"), m.cfg.ForLoadTest, log
	sidecar, err := enginepage.ParseEndpoint(m.sidecar.URL())
	if err != nil {
		return err
	}
	if m.Tap.TapAddress != "" && m.Tap.TapConfig == "" {
		// Requests that bypassed the tap would keep it from speaking for the model.
		tap, err := enginepage.ParseEndpoint(localURL(m.Tap.TapAddress))
		if opts.Endpoints = []enginepage.Endpoint{tap}; err != nil {
			return err
		}
	}
	opts.Exporters, opts.Diagnose = []enginepage.Endpoint{sidecar}, loaddiagnosis.With(m.cfg)
	if m.served != nil {
		for opts.APIKey = m.served.plans[0].APIKey; !m.served.isReady(ctx); time.Sleep(partPoll) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	tester, err := loadtest.New(ctx, opts)
	if err != nil {
		return err
	}
	var runs []*result.Run
	for _, level := range loadtest.Ladder() {
		log.Info("Benchmarking", "streams", level.Concurrency, "requests", level.Requests)
		var run *result.Run
		if run, err = tester.Run(ctx, level); run == nil {
			return err
		}
		if runs = append(runs, run); err != nil || run.Interrupted || run.Requests.OK == 0 {
			break
		}
	}
	return errors.Join(err, report.WriteText(streams.Out, result.Document(runs, tester.Objectives())))
}
