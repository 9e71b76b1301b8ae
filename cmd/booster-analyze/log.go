package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/config"
)

// analyzeLogs judges the files of --log in place of Prometheus' history.
func (c *reportCommand) analyzeLogs(ctx context.Context, g *grammar, cfg *config.Config) (*analyzer.Result, error) {
	if c.Compare != "" || g.Selector+g.GPUSelector != "" {
		return nil, errors.New("--compare, --selector and --gpu-selector ask Prometheus, so they cannot be used with --log")
	}
	m, err := measureLogs(ctx, c.Log, c.rangeFlags)
	if err != nil {
		return nil, err
	}
	return analyzer.Judge(m, cfg, analyzer.Source{Log: strings.Join(c.Log, ", "), Config: cfg.Path}), nil
}

func measureLogs(ctx context.Context, paths []string, r rangeFlags) (*measure.Measurement, error) {
	part, err := r.given()
	if err != nil {
		return nil, err
	}
	reader := serverlog.NewReader(part, time.Now())
	for _, path := range paths {
		if err := readLog(ctx, reader, path); err != nil {
			return nil, err
		}
	}
	return reader.Measurement()
}

func readLog(ctx context.Context, reader *serverlog.Reader, path string) error {
	if path == "-" {
		// A pipe may stay silent, and an interrupt must not wait for its next line.
		done := make(chan error, 1)
		go func() { done <- reader.Read(ctx, "stdin", os.Stdin) }()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return reader.Read(ctx, path, file)
}
