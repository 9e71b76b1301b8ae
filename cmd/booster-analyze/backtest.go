package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/promapi"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
	"gpubooster/rules"
	"gpubooster/rules/backtest"
)

type backtestCommand struct {
	rangeFlags
	Rules              []string       `sep:"none" placeholder:"FILE" help:"A Prometheus rule file or PrometheusRule to replay. Repeatable. Default: our rules, fitted to the server."`
	EvaluationInterval model.Duration `default:"1m" help:"Interval of the groups that state none: Prometheus' evaluation_interval."`
	Format             report.Format  `default:"text" enum:"text,json,markdown,html,slack" help:"Format of the result on standard output: ${enum}."`
}

func (c *backtestCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	if len(c.Rules) > 0 && g.Selector+g.GPUSelector != "" {
		return errors.New("a file given with --rules is replayed as it is written; put the selector's matchers in its expressions")
	}
	if c.EvaluationInterval <= 0 {
		return errors.New("--evaluation-interval must be over 0, such as 30s or 1m")
	}
	span, err := c.span()
	if err != nil {
		return err
	}
	cfg, err := g.load()
	if err != nil {
		return err
	}
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		return err
	}
	var result *backtest.Result
	if len(c.Rules) > 0 {
		result, err = c.backtestFiles(ctx, client, span)
	} else {
		result, err = backtestFitted(ctx, cfg, client, span)
	}
	if err != nil {
		return err
	}
	return report.Write(streams.Out, c.Format, result)
}

func (c *backtestCommand) backtestFiles(ctx context.Context, client *promapi.Client, span timespan.Span) (*backtest.Result, error) {
	replayed, err := backtest.ReadFiles(c.Rules...)
	if err != nil {
		return nil, err
	}
	replayed.Interval = time.Duration(c.EvaluationInterval)
	return backtest.Run(ctx, client, replayed, span)
}

// backtestFitted replays the file that the rules command writes for this server and span.
// All its groups state their interval.
func backtestFitted(ctx context.Context, cfg *config.Config, client *promapi.Client, span timespan.Span) (*backtest.Result, error) {
	w, err := inventory.Fit(ctx, client, cfg, span)
	if err != nil {
		return nil, err
	}
	unfit, warnings := unfitDefaults(ctx, cfg, span)
	set, err := rules.Generate(cfg, w, unfit...)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	if err := set.Write(&text); err != nil {
		return nil, err
	}
	fitted, err := backtest.Load("our rules", text.Bytes())
	if err != nil {
		return nil, err
	}
	result, err := backtest.Run(ctx, client, fitted, span)
	if err != nil {
		return nil, err
	}
	for _, s := range set.Silent {
		result.LeftOut = append(result.LeftOut, backtest.LeftOut(s))
	}
	result.Warnings = append(result.Warnings, warnings...)
	return result, nil
}
