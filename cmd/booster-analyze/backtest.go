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
	var replayed *backtest.Rules
	var leftOut []backtest.LeftOut
	if len(c.Rules) > 0 {
		replayed, err = backtest.ReadFiles(c.Rules...)
	} else {
		replayed, leftOut, err = fittedRules(ctx, cfg, client, span)
	}
	if err != nil {
		return err
	}
	replayed.Interval = time.Duration(c.EvaluationInterval)
	result, err := backtest.Run(ctx, client, replayed, span)
	if err != nil {
		return err
	}
	result.LeftOut = leftOut
	return report.Write(streams.Out, c.Format, result)
}

// fittedRules returns the file that the rules command writes for this server and span.
func fittedRules(ctx context.Context, cfg *config.Config, client *promapi.Client, span timespan.Span) (*backtest.Rules, []backtest.LeftOut, error) {
	w, err := inventory.Fit(ctx, client, cfg, span)
	if err != nil {
		return nil, nil, err
	}
	set, err := rules.Generate(cfg, w)
	if err != nil {
		return nil, nil, err
	}
	var text bytes.Buffer
	if err := set.Write(&text); err != nil {
		return nil, nil, err
	}
	var leftOut []backtest.LeftOut
	for _, s := range set.Silent {
		leftOut = append(leftOut, backtest.LeftOut(s))
	}
	fitted, err := backtest.Load("our rules", text.Bytes())
	return fitted, leftOut, err
}
