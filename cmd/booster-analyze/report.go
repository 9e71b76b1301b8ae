package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
)

type reportCommand struct {
	rangeFlags
	Compare      string        `help:"Show each figure against the same range this much earlier, such as 24h or 7d." placeholder:"DURATION"`
	GPUHourPrice config.Price  `name:"gpu-hour-price" help:"What one GPU costs an hour, in any currency, for the cost per million tokens. Default: gpus.hourly_price." placeholder:"PRICE"`
	Format       report.Format `default:"text" enum:"text,json,markdown,html,slack" help:"Format of the report on standard output: ${enum}."`
	OutDir       string        `help:"Also write performance_report.html, .md and .json here." placeholder:"DIR"`
	report.SlackFlags
	FailUnder *float64 `help:"Exit with status 1 if the score, or that of a model with its own objectives, is under this percentage." placeholder:"SCORE"`
}

func (c *reportCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	if c.FailUnder != nil && !(*c.FailUnder >= 0 && *c.FailUnder <= 100) {
		return errors.New("--fail-under is a percentage from 0 to 100")
	}
	webhook, err := c.Webhook()
	if err != nil {
		return err
	}
	result, err := c.analyze(ctx, g)
	if err != nil {
		return err
	}
	if err := result.Write(streams.Out, c.Format); err != nil {
		return err
	}
	if c.OutDir != "" {
		paths, err := result.Save(c.OutDir)
		if err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	}
	if webhook != nil {
		if err := webhook.Post(ctx, result.Document()); err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Posted to Slack")
	}
	return c.gate(result)
}

func (c *reportCommand) analyze(ctx context.Context, g *grammar) (*analyzer.Result, error) {
	span, err := c.span()
	if err != nil {
		return nil, err
	}
	var earlier model.Duration
	if c.Compare != "" {
		if earlier, err = model.ParseDuration(c.Compare); err != nil || earlier == 0 {
			return nil, fmt.Errorf("--compare %q is not a time to go back; write it like 24h or 7d", c.Compare)
		}
	}
	cfg, err := g.load()
	if err != nil {
		return nil, err
	}
	cfg.GPUs.HourlyPrice = cmp.Or(c.GPUHourPrice, cfg.GPUs.HourlyPrice)
	a, err := analyzer.New(cfg)
	if err != nil {
		return nil, err
	}
	result, err := a.Analyze(ctx, span)
	if err == nil && earlier > 0 {
		err = a.Compare(ctx, result, span, time.Duration(earlier))
	}
	return result, err
}

func (c *reportCommand) gate(result *analyzer.Result) error {
	switch {
	case c.FailUnder == nil:
		return nil
	case result.Score == nil:
		return errors.New("--fail-under needs at least one objective")
	case *result.Score < *c.FailUnder:
		return cli.CheckError(fmt.Sprintf("the score, %.1f%%, is under %g%%", *result.Score, *c.FailUnder))
	}
	for _, m := range result.Models {
		if m.OwnObjectives && m.Score != nil && *m.Score < *c.FailUnder {
			return cli.CheckError(fmt.Sprintf("the score of %q, %.1f%%, is under %g%%", m.Name, *m.Score, *c.FailUnder))
		}
	}
	return nil
}
