package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/report"
	"gpubooster/loadtest"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
)

// versusFlags make a run alternate between two servers.
type versusFlags struct {
	URL    string `name:"versus" placeholder:"URL" help:"A second server, B. Each level runs on it and on --url, A, in turn, and the two are compared."`
	Rounds int    `default:"4" help:"Times that each level runs on each of the two."`
}

func (c *runCommand) checkVersus() error {
	switch {
	case c.Versus.URL == "":
		return nil
	case c.Versus.Rounds < 1:
		return errors.New("--rounds must be above 0")
	case c.Load.Search || c.Load.Shard != "":
		return errors.New("--versus takes fixed levels on one machine, and no --search or --shard")
	case len(c.Target.MetricsURLs)+len(c.Target.ExporterURLs) > 0:
		return errors.New("--metrics-url and --exporter-url describe one server; leave them out with --versus")
	case c.Format == result.FormatCSV:
		return errors.New("a comparison has no CSV; use --format json")
	}
	return c.Target.applyURLs(new(loadtest.Options), "--versus", []string{c.Versus.URL})
}

// testers returns one for A and one for B, each with a folder of its own.
func (c *runCommand) testers(ctx context.Context, opts loadtest.Options) (pair [2]*loadtest.Tester, err error) {
	opts.Invocation = time.Now()
	a, b := opts, opts
	a.Name, a.OutDir = cmp.Or(opts.Name, "A"), filepath.Join(opts.OutDir, "a")
	b.Name, b.OutDir = "B", filepath.Join(opts.OutDir, "b")
	if err = c.Target.applyURLs(&b, "--versus", []string{c.Versus.URL}); err != nil {
		return pair, err
	}
	b.Metrics = b.Endpoints
	if pair[0], err = loadtest.New(ctx, a); err != nil {
		return pair, err
	}
	if pair[1], err = loadtest.New(ctx, b); err != nil {
		return pair, fmt.Errorf("--versus: %w", err)
	}
	return pair, nil
}

// alternate runs each level in the order A B B A, so that a drift of the network or of a shared
// host falls on both sides alike, and prints their comparison.
func (c *runCommand) alternate(ctx context.Context, streams cli.Streams, opts loadtest.Options, levels []loadtest.Level) error {
	testers, err := c.testers(ctx, opts)
	if err != nil {
		return err
	}
	var runs [2][]*result.Run
	for _, l := range levels {
		for turn := range 2 * c.Versus.Rounds {
			side := (turn + 1) / 2 % 2
			run, err := c.runLevel(ctx, streams, testers[side], l)
			switch {
			case err != nil:
				return err
			case run.Interrupted:
				return fmt.Errorf("the test was stopped; compare %s/a with %[1]s/b for what ran", opts.OutDir)
			case isBarren(run):
				return fmt.Errorf("no request succeeded in %s", run.Path)
			}
			runs[side] = append(runs[side], run)
		}
	}
	differences, err := compare.Runs(runs[0], runs[1])
	if err != nil {
		return err
	}
	return report.Write(streams.Out, c.Format, differences)
}
