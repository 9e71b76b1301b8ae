package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/planning"
	"gpubooster/analyzer/view"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/files"
	"gpubooster/internal/inventory"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
)

type forecastCommand struct {
	rangeFlags
	Log   []string `sep:"none" help:"Read this log of a vLLM server in place of Prometheus: plain or gzip, or - for standard input. Repeat it for each replica." placeholder:"FILE"`
	Model string   `help:"Forecast only the deployments of this model." placeholder:"NAME"`

	Traffic  *float64 `xor:"load" help:"Forecast this multiple of the history's traffic, such as 2." placeholder:"TIMES"`
	Rate     *float64 `xor:"load" help:"Forecast a peak of so many requests a second, over all replicas." placeholder:"RATE"`
	Replicas *int     `help:"Forecast so many replicas. Default: as many as served last." placeholder:"N"`
	Set      []string `sep:"none" help:"Forecast with this change, as in --set=--max-num-seqs=256. Repeatable." placeholder:"FLAG=VALUE"`
	GPUs     *int     `name:"gpu-count" help:"Find the best split of so many GPUs into replicas." placeholder:"N"`

	ModelConfig  string          `help:"The model's config.json or its folder. It narrows forecasts of other lengths and of memory." placeholder:"PATH"`
	GPUHourPrice config.Price    `name:"gpu-hour-price" help:"What one GPU costs an hour, in any currency. Default: gpus.hourly_price." placeholder:"PRICE"`
	LoadTime     config.Duration `help:"How long a new replica takes to serve. Default: as in the history, or 5m." placeholder:"DURATION"`
	KEDA         string          `name:"keda" help:"Write a KEDA ScaledObject for each deployment to this file." placeholder:"FILE"`

	Format report.Format `default:"text" enum:"text,json,markdown,html" help:"Format on standard output: ${enum}."`
	OutDir string        `help:"Also write forecast.html, .md and .json here." placeholder:"DIR"`
}

func (c *forecastCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	q, err := c.question()
	if err != nil {
		return err
	}
	cfg, err := g.load()
	if err != nil {
		return err
	}
	cfg.GPUs.HourlyPrice = cmp.Or(c.GPUHourPrice, cfg.GPUs.HourlyPrice)
	m, err := c.measure(ctx, g, cfg)
	if err != nil {
		return err
	}
	answer, err := planning.Plan(ctx, m, cfg, q)
	if err != nil {
		return err
	}
	if err := report.Write(streams.Out, c.Format, view.Forecasts{Answer: answer}); err != nil {
		return err
	}
	if len(answer.Forecasts) == 0 {
		return fmt.Errorf("no forecast for %s: %s", answer.Refusals[0].ID, answer.Refusals[0].Reason)
	}
	paths, err := c.save(ctx, cfg, m, answer)
	if len(paths) > 0 {
		fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	}
	return err
}

// inRange returns a flag's value, or 0 if it was not given.
func inRange[T int | float64](flag string, given *T, least, most T) (T, error) {
	if given == nil {
		return 0, nil
	}
	if isInRange := *given >= least && *given <= most; !isInRange {
		return 0, fmt.Errorf("%s must be from %v to %v", flag, least, most)
	}
	return *given, nil
}

func (c *forecastCommand) question() (q planning.Question, err error) {
	var errs [5]error
	q.Model, q.LoadTime = c.Model, time.Duration(c.LoadTime)
	q.Traffic, errs[0] = inRange("--traffic", c.Traffic, planning.LeastTraffic, planning.MostTraffic)
	q.Rate, errs[1] = inRange("--rate", c.Rate, 0.001, 100_000)
	q.Replicas, errs[2] = inRange("--replicas", c.Replicas, 1, planning.MostReplicas)
	q.GPUs, errs[3] = inRange("--gpu-count", c.GPUs, 1, planning.MostReplicas)
	q.Changes, errs[4] = engine.ParseChanges(c.Set)
	if err := errors.Join(errs[:]...); err != nil {
		return q, err
	}
	if slices.ContainsFunc(q.Changes, func(c engine.Change) bool { return !c.IsFlag() }) {
		return q, errors.New("--set takes a flag of vLLM, as in --set=--max-num-seqs=256; for another number of replicas give --replicas")
	}
	if c.ModelConfig != "" {
		spec, err := modelspec.Load(c.ModelConfig, "")
		if err != nil {
			return q, fmt.Errorf("--model-config: %w", err)
		}
		q.Spec = &spec
	}
	return q, nil
}

func (c *forecastCommand) measure(ctx context.Context, g *grammar, cfg *config.Config) (*measure.Measurement, error) {
	if len(c.Log) > 0 {
		if g.Selector+g.GPUSelector != "" {
			return nil, errors.New("--selector and --gpu-selector ask Prometheus, so they cannot be used with --log")
		}
		return measureLogs(ctx, c.Log, c.rangeFlags)
	}
	span, err := c.span()
	if err != nil {
		return nil, err
	}
	a, err := analyzer.New(cfg)
	if err != nil {
		return nil, err
	}
	return a.Measure(ctx, span)
}

// save writes the files that were asked for, and returns the paths of those that it wrote.
func (c *forecastCommand) save(ctx context.Context, cfg *config.Config, m *measure.Measurement, answer *planning.Answer) (paths []string, err error) {
	if c.OutDir != "" {
		if paths, err = report.Save(c.OutDir, "forecast", view.Forecasts{Answer: answer}); err != nil {
			return nil, err
		}
	}
	if c.KEDA == "" {
		return paths, nil
	}
	manifests, err := c.scaledObjects(ctx, cfg, m, answer)
	if err != nil {
		return paths, err
	}
	more, err := files.Save(files.Sealed(c.KEDA, "booster-analyze forecast", manifests))
	return append(paths, more...), err
}

// scaledObjects fits the triggers' queries to the server or, for a log, to current vLLM.
func (c *forecastCommand) scaledObjects(ctx context.Context, cfg *config.Config, m *measure.Measurement, answer *planning.Answer) ([]byte, error) {
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		return nil, err
	}
	var w query.Writer
	if len(c.Log) > 0 {
		w, err = inventory.Writer(cfg, inventory.Expected())
	} else {
		w, err = inventory.Fit(ctx, client, cfg, m.Grid.Whole())
	}
	if err != nil {
		return nil, err
	}
	return answer.ScaledObjects(w, client.String(), cfg.Prometheus.Tenant)
}
