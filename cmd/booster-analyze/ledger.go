package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/ledger"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

type ledgerCommand struct {
	Month    string `help:"A calendar month, such as 2027-01. Default: this month so far." placeholder:"MONTH"`
	TimeZone string `default:"UTC" help:"Where that month begins and ends, such as Europe/Berlin." placeholder:"ZONE"`
	rangeFlags
	By           string        `help:"Give a row to each value of this label of the replicas, or to each model with \"model\". Default: to each deployment." placeholder:"LABEL"`
	GPUHourPrice config.Price  `name:"gpu-hour-price" help:"What one GPU costs an hour, in any currency. Default: gpus.hourly_price." placeholder:"PRICE"`
	InputWeight  *float64      `help:"What an input token costs, in output tokens. Default: 0.25." placeholder:"WEIGHT"`
	Format       report.Format `default:"text" enum:"text,csv,json,markdown,html,slack" help:"Format on standard output: ${enum}."`
	report.SlackFlags
}

func (c *ledgerCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	q, err := c.question()
	if err != nil {
		return err
	}
	webhook, err := c.Webhook()
	if err != nil {
		return err
	}
	cfg, err := g.load()
	if err != nil {
		return err
	}
	cfg.GPUs.HourlyPrice = cmp.Or(c.GPUHourPrice, cfg.GPUs.HourlyPrice)
	a, err := analyzer.New(cfg)
	if err != nil {
		return err
	}
	l, err := a.Ledger(ctx, analyzer.Query{Span: timespan.Span{From: q.Period.From, To: model.TimeFromUnix(time.Now().Unix())}}, q)
	if err != nil {
		return err
	}
	if c.Format == "csv" {
		for _, warning := range l.Warnings {
			fmt.Fprintln(streams.Err, report.OneLine(warning))
		}
		err = l.WriteCSV(streams.Out)
	} else {
		err = report.Write(streams.Out, c.Format, l)
	}
	if err != nil || webhook == nil {
		return err
	}
	return webhook.Post(ctx, l.Document())
}

func (c *ledgerCommand) question() (q ledger.Question, err error) {
	if q.InputWeight, err = inRange("--input-weight", c.InputWeight, 0.001, 1000); err != nil {
		return q, err
	}
	q.By, q.InputWeight = model.LabelName(c.By), cmp.Or(q.InputWeight, ledger.DefaultInputWeight)
	q.Period, err = c.period()
	return q, err
}

func (c *ledgerCommand) period() (period timespan.Span, err error) {
	zone, err := time.LoadLocation(c.TimeZone)
	switch hasRange := c.rangeFlags != (rangeFlags{}); {
	case err != nil:
		return period, fmt.Errorf("--time-zone %q is not a zone like Europe/Berlin", c.TimeZone)
	case hasRange && c.Month != "":
		return period, errors.New("give --month or a range, not both")
	case hasRange:
		return c.span()
	}
	if period, err = ledger.Month(cmp.Or(c.Month, time.Now().In(zone).Format("2006-01")), zone); err != nil {
		return period, fmt.Errorf("--month %w", err)
	}
	return period, nil
}
