package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
	"gpubooster/loadtest/policies"
)

type policiesCommand struct {
	Sweep string `arg:"" name:"sweep-dir" help:"A folder with a run for each policy, such as the --out-dir of several runs."`

	Workers     int      `default:"8" help:"Number of workers, for runs that do not list theirs."`
	BasePort    int      `default:"8000" help:"Port of the first worker; the others follow it."`
	WorkerURLs  []string `name:"worker-url" sep:"," placeholder:"URL" help:"Each worker's URL, from engine_0 on, where ports do not tell them apart."`
	BlockTokens int      `default:"512" help:"Tokens in a block of trace_hash_ids, for runs that do not say."`

	TTFTSLO time.Duration    `name:"ttft-slo" placeholder:"DURATION" help:"TTFT above which a request is slow. Default: a configured TTFT objective, or twice the run's p90."`
	RankBy  policies.Ranking `default:"e2e" enum:"e2e,ttft,tpot,hit-ratio" help:"Rank by a latency's p90 or by the hit ratio: ${enum}."`

	Format report.Format `default:"text" enum:"text,json,markdown,html" help:"Format of the result on standard output: ${enum}."`
	OutDir string        `placeholder:"DIR" help:"Folder for the comparison's files. Default: the sweep's folder."`
}

func (c *policiesCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	cfg, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	opts := policies.Options{
		Workers: c.Workers, BasePort: c.BasePort, WorkerURLs: c.WorkerURLs, BlockTokens: c.BlockTokens,
		SlowSeconds: c.TTFTSLO.Seconds(), Objectives: cfg.ForLoadTest, RankBy: c.RankBy, OutDir: cmp.Or(c.OutDir, c.Sweep),
	}
	comparison, err := policies.Compare(ctx, c.Sweep, opts)
	if err != nil {
		return err
	}
	paths, err := report.Save(opts.OutDir, policies.Name, comparison)
	if err != nil {
		return err
	}
	fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "), "and each run's joined folder")
	return report.Write(streams.Out, c.Format, comparison)
}
