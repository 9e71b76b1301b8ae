package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
	"gpubooster/loadtest/gate"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/resultfile"
)

type gateCommand struct {
	Paths         []string     `arg:"" name:"path" help:"Runs to judge: folders or result files, ours or another tool's."`
	Baseline      []string     `sep:"none" placeholder:"PATH" help:"Runs to compare with, matched by scenario. Repeatable."`
	MaxRegression []gate.Limit `sep:"none" placeholder:"[FIGURE=]PERCENT" help:"How much worse than its baseline a figure may be, as in 10%, ttft_p95=8%, '*_p99=20%' or itl_mean=off. Repeatable. Default: 5%."`
	AllowNew      bool         `help:"Let a scenario that no baseline matches pass on its objectives alone."`
	AllowMissing  bool         `help:"Let a scenario of the baseline go without a run."`
	Repeats       bool         `help:"Take the runs of earlier invocations for repeats, on both sides. Default: only the latest counts."`
	SkipObjective []string     `placeholder:"NAME" help:"Objectives to leave out, such as one that a tool's files cannot settle."`

	Hardware resultfile.Flags `embed:"" group:"Hardware"`

	Format      report.Format `default:"text" enum:"text,json,markdown" help:"Format of the verdict on standard output: ${enum}."`
	Commit      string        `env:"GITHUB_SHA" placeholder:"SHA" help:"The commit that was measured, to show with the verdict."`
	StepSummary string        `env:"GITHUB_STEP_SUMMARY" placeholder:"FILE" help:"Append the verdict to this file as Markdown."`
	report.SlackFlags
}

// Run publishes every verdict, even that the runs could not be read: a
// benchmark that crashed must not look like a quiet day.
func (c *gateCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	verdict, err := c.judge(g)
	switch {
	case err != nil:
		verdict = gate.Refused(err)
	case verdict.Verdict == gate.Failed:
		err = cli.CheckError(verdict.Headline().Text)
	case verdict.Verdict == gate.NotJudged:
		err = errors.New(verdict.Headline().Text)
	}
	verdict.Commit = c.Commit
	return errors.Join(err, report.Write(streams.Out, c.Format, verdict), c.summarize(verdict.Document()), c.post(ctx, verdict.Document()))
}

func (c *gateCommand) judge(g *grammar) (*gate.Result, error) {
	if len(c.Baseline) == 0 && (len(c.MaxRegression) > 0 || c.AllowNew || c.AllowMissing) {
		return nil, errors.New("--max-regression, --allow-new and --allow-missing need a --baseline")
	}
	cfg, err := config.Load(g.Config)
	if err != nil {
		return nil, err
	}
	for _, path := range c.Paths {
		if dir := result.FindUnfinished(path); dir != "" {
			return nil, fmt.Errorf("the latest load test into %s failed or is still running, so the runs there are older or incomplete; run it again", dir)
		}
	}
	runs, err := c.Hardware.Load(c.Paths)
	if err != nil {
		return nil, err
	}
	opts := gate.Options{Objectives: cfg.ForLoadTest, Skip: c.SkipObjective, AllowNew: c.AllowNew, AllowMissing: c.AllowMissing, Repeats: c.Repeats, Limits: c.MaxRegression}
	if len(c.Baseline) > 0 {
		if opts.Baselines, err = c.Hardware.Load(c.Baseline); err != nil {
			return nil, fmt.Errorf("--baseline: %w", err)
		}
	}
	return gate.Judge(runs, opts), nil
}

func (c *gateCommand) summarize(d report.Document) error {
	if c.StepSummary == "" {
		return nil
	}
	file, err := os.OpenFile(c.StepSummary, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("writing the step summary: %w", err)
	}
	fmt.Fprint(file, "\n") // What is there may end in the middle of a line.
	return errors.Join(report.WriteMarkdown(file, d), file.Close())
}

func (c *gateCommand) post(ctx context.Context, d report.Document) error {
	webhook, err := c.Webhook()
	if err != nil || webhook == nil {
		return err
	}
	return webhook.Post(ctx, d)
}
