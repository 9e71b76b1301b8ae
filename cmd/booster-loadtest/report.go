package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/resultfile"
)

const (
	reportName                       = "benchmark_report"
	formatInferenceMAX report.Format = "inferencemax"
)

// priceFlag is for the commands that show a cost.
type priceFlag struct {
	GPUHourPrice config.Price `name:"gpu-hour-price" placeholder:"PRICE" help:"What one GPU costs an hour, in any currency, for the cost per million tokens. Default: gpus.hourly_price."`
}

func (f priceFlag) apply(cfg *config.Config, runs ...*result.Run) {
	if price := cmp.Or(f.GPUHourPrice, cfg.GPUs.HourlyPrice); price > 0 {
		for _, r := range runs {
			r.Price(float64(price))
		}
	}
}

type reportCommand struct {
	Paths    []string         `arg:"" name:"path" help:"Result files, or folders to search: ours, EvalScope's, vllm bench serve's, InferenceMAX's, GuideLLM's, AIPerf's or inference-perf's."`
	Hardware resultfile.Flags `embed:"" group:"Hardware"`
	Price    priceFlag        `embed:"" group:"Hardware"`

	UserSpeed float64 `placeholder:"TOKENS" help:"Name the best run that gives each user so many tokens a second. Default: the best within the objectives."`

	Format report.Format `default:"text" enum:"text,json,csv,markdown,html,slack,inferencemax" help:"Format of the report on standard output: ${enum}."`
	OutDir string        `placeholder:"DIR" help:"Also write benchmark_report.html, .md, .json and .csv here."`
	AggDir string        `placeholder:"DIR" help:"Also write each run here, as an agg_ file of InferenceMAX."`
	report.SlackFlags
}

func (c *reportCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	if !(c.UserSpeed >= 0) {
		return errors.New("--user-speed is a number of tokens a second above 0")
	}
	cfg, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	webhook, err := c.Webhook()
	if err != nil {
		return err
	}
	runs, err := c.Hardware.Load(c.Paths)
	if err != nil {
		return err
	}
	c.Price.apply(cfg, runs...)
	for _, r := range runs {
		r.RecountGoodput(cfg.ForLoadTest(r.Scenario.Model))
	}

	output := result.NewReport(runs, cfg.ForLoadTest)
	output.LeastPerUser = c.UserSpeed
	if c.Format == formatInferenceMAX {
		err = resultfile.WriteInferenceMAX(streams.Out, runs)
	} else {
		err = output.Write(streams.Out, c.Format)
	}
	if err != nil {
		return err
	}
	if err := c.save(streams, runs, output); err != nil || webhook == nil {
		return err
	}
	if err := webhook.Post(ctx, output.Document()); err != nil {
		return err
	}
	fmt.Fprintln(streams.Err, "Posted to Slack")
	return nil
}

func (c *reportCommand) save(streams cli.Streams, runs []*result.Run, output *result.Report) error {
	if c.OutDir != "" {
		paths, err := report.Save(c.OutDir, reportName, output, output.CSVFile(filepath.Join(c.OutDir, reportName+".csv")))
		if err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	}
	if c.AggDir != "" {
		paths, err := resultfile.SaveInferenceMAX(c.AggDir, runs)
		if err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Wrote", report.List(paths, 3))
	}
	return nil
}
