package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"golang.org/x/term"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/workloadflags"
	"gpubooster/stack/loaddiagnosis"
)

type runCommand struct {
	Target   targetFlags         `embed:"" group:"Server"`
	Price    priceFlag           `embed:"" group:"Server"`
	Load     loadFlags           `embed:"" group:"Load"`
	Workload workloadflags.Flags `embed:"" group:"Workload"`

	Versus versusFlags `embed:"" group:"Two servers"`

	Name   string        `placeholder:"NAME" help:"Name of the server or the experiment, for tables and charts. Default: what tells its runs from others, such as their folder."`
	OutDir string        `default:"results" placeholder:"DIR" help:"Folder in which each level gets a new folder."`
	Format report.Format `default:"text" enum:"text,json,csv,markdown,html,slack" help:"Format of the results on standard output: ${enum}."`
}

func (c *runCommand) options(cfg *config.Config, log *slog.Logger) (opts loadtest.Options, err error) {
	opts = loadtest.Options{Name: report.OneLine(c.Name), OutDir: c.OutDir, Objectives: cfg.ForLoadTest, Logger: log}
	c.Workload.Apply(&opts)
	opts.Workload.TraceSpeed = c.Load.TraceSpeed
	opts.Diagnose = loaddiagnosis.With(cfg)
	if opts.Shard, err = c.Load.shard(); opts.Shard != nil {
		opts.Workload.Shard, opts.Workload.Shards = opts.Shard.Index, opts.Shard.Count
	}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		opts.Progress = loadtest.Bar(os.Stderr)
	}
	return opts, errors.Join(err, c.Load.check(), c.checkVersus(), c.Target.apply(&opts))
}

// errStop ends a list of levels early, with results to show.
var errStop = errors.New("stop")

func (c *runCommand) Run(ctx context.Context, g *grammar, streams cli.Streams, log *slog.Logger) error {
	cfg, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	opts, err := c.options(cfg, log)
	if err != nil {
		return err
	}
	levels, err := c.Load.levels(c.Workload.Trace != "")
	if err != nil {
		return err
	}
	if err := result.MarkUnfinished(c.OutDir); err != nil {
		return err
	}
	if c.Versus.URL != "" {
		err = c.alternate(ctx, streams, opts, levels)
	} else {
		err = c.test(ctx, streams, cfg, opts, levels)
	}
	if _, isVerdict := errors.AsType[cli.CheckError](err); (err == nil || isVerdict) && ctx.Err() == nil {
		return errors.Join(err, result.MarkFinished(c.OutDir))
	}
	return err
}

// runLevel runs one level, and says where it is stored.
func (c *runCommand) runLevel(ctx context.Context, streams cli.Streams, tester *loadtest.Tester, l loadtest.Level) (*result.Run, error) {
	run, err := tester.Run(ctx, sized(l, c.Workload.Trace != "", c.Load.Search))
	if run != nil {
		fmt.Fprintf(streams.Err, "%s: %d ok, %d failed. Stored in %s\n", run.Name, run.Requests.OK, *run.Requests.Failed, run.Path)
	}
	return run, err
}

// test runs the levels, or a search from the first, and prints the runs.
func (c *runCommand) test(ctx context.Context, streams cli.Streams, cfg *config.Config, opts loadtest.Options, levels []loadtest.Level) error {
	tester, err := loadtest.New(ctx, opts)
	if err != nil {
		return err
	}

	var runs []*result.Run
	try := func(l loadtest.Level) (passed bool, err error) {
		run, err := c.runLevel(ctx, streams, tester, l)
		if run == nil {
			return false, err
		}
		runs = append(runs, run)
		c.Price.apply(cfg, run)
		endsTheTest := func() bool {
			limitsTheSearch, isBarrenFromTheStart := c.Load.Search && run.ClientLimited != "", isBarren(run) && len(runs) == 1
			return run.Interrupted || limitsTheSearch || isBarrenFromTheStart
		}
		if err == nil && endsTheTest() {
			err = errStop
		}
		return run.ServiceVerdict(tester.Objectives()) == slo.Met, err
	}
	var best *loadtest.Level
	if c.Load.Search {
		best, err = loadtest.Search(levels[0], try)
	}
	for i := 0; !c.Load.Search && err == nil && i < len(levels); i++ {
		_, err = try(levels[i])
	}
	if len(runs) == 0 {
		return err
	}
	return c.conclude(streams, runs, tester, best, err)
}

// isBarren reports whether a run got nothing from the server, not even the start
// of a reply that its end cut off.
func isBarren(r *result.Run) bool { return r.Requests.OK == 0 && *r.OutputTokens == 0 }

// conclude prints the runs and turns the reason that they ended into the command's result.
func (c *runCommand) conclude(streams cli.Streams, runs []*result.Run, tester *loadtest.Tester, best *loadtest.Level, ended error) error {
	output := result.NewReport(runs, func(string) []slo.Objective { return tester.Objectives() })
	if best != nil {
		output.Best, output.SearchCut = best.String(), ended != nil
	}
	err := output.Write(streams.Out, c.Format)
	switch first := runs[0]; {
	case err != nil:
		return err
	case ended != nil && !errors.Is(ended, errStop) && !errors.Is(ended, context.Canceled):
		return ended
	case isBarren(first) && !first.Interrupted:
		return errors.New("no request succeeded")
	case c.Load.Search && best == nil:
		return cli.CheckError("no load met the service objectives")
	default:
		return nil
	}
}
