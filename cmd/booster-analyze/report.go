package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/service"
	"gpubooster/analyzer/view"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
)

type reportCommand struct {
	rangeFlags
	Log          []string      `sep:"none" help:"Read this log of a vLLM server in place of Prometheus: plain or gzip, or - for standard input. Repeat it for each replica." placeholder:"FILE"`
	Model        string        `help:"Report only on the deployments of this model." placeholder:"NAME"`
	Compare      string        `help:"Show each figure against the same range this much earlier, such as 24h or 7d." placeholder:"DURATION"`
	GPUHourPrice config.Price  `name:"gpu-hour-price" help:"What one GPU costs an hour, in any currency, for the cost per million tokens. Default: gpus.hourly_price." placeholder:"PRICE"`
	Format       report.Format `default:"text" enum:"text,json,markdown,html,slack" help:"Format of the report on standard output: ${enum}."`
	OutDir       string        `help:"Also write performance_report.html, .md and .json here." placeholder:"DIR"`
	report.SlackFlags
	FailUnder   *float64 `help:"Exit with status 1 if any deployment's score is under this percentage." placeholder:"SCORE"`
	MinCoverage float64  `default:"90" placeholder:"PERCENT" help:"With --fail-under, exit with status 2 if less of the range than this was measured. Default: ${default}."`
}

func (c *reportCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	if c.FailUnder != nil && !(*c.FailUnder >= 0 && *c.FailUnder <= 100) {
		return errors.New("--fail-under is a percentage from 0 to 100")
	}
	if !(c.MinCoverage >= 0 && c.MinCoverage <= 100) {
		return errors.New("--min-coverage is a percentage from 0 to 100")
	}
	webhook, err := c.Webhook()
	if err != nil {
		return err
	}
	cfg, err := g.load()
	if err != nil {
		return err
	}
	result, err := c.analyze(ctx, g, cfg)
	if err != nil {
		return err
	}
	shown := view.Report{Result: result, IsLive: c.endsNow()}
	if err := shown.Write(streams.Out, c.Format); err != nil {
		return err
	}
	if c.OutDir != "" {
		paths, err := shown.Save(c.OutDir)
		if err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	}
	if webhook != nil {
		// The page cannot show a log.
		if len(c.Log) == 0 {
			shown.Site = service.SiteAt(string(cfg.Alerts.PageURL), result)
		}
		if err := webhook.Post(ctx, shown.Document()); err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Posted to Slack")
	}
	return c.gate(result)
}

func (c *reportCommand) analyze(ctx context.Context, g *grammar, cfg *config.Config) (*analyzer.Result, error) {
	cfg.GPUs.HourlyPrice = cmp.Or(c.GPUHourPrice, cfg.GPUs.HourlyPrice)
	if len(c.Log) > 0 && c.Model != "" {
		return nil, errors.New("--model chooses among the series of a Prometheus; with --log, give only that model's logs")
	}
	if len(c.Log) > 0 {
		return c.analyzeLogs(ctx, g, cfg)
	}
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
	a, err := analyzer.New(cfg)
	if err != nil {
		return nil, err
	}
	return a.ReportOnce(ctx, analyzer.Query{Span: span, Only: analyzer.OfModel(c.Model), Earlier: time.Duration(earlier)})
}

// endsNow reports whether the range reaches to the present, as one with no stated end does.
func (c *reportCommand) endsNow() bool {
	hasStatedEnd := c.End != "" || c.Start != "" && c.Range != ""
	return len(c.Log) == 0 && !hasStatedEnd
}

func (c *reportCommand) gate(result *analyzer.Result) error {
	switch {
	case c.FailUnder == nil:
		return nil
	case result.Score == nil:
		return errors.New("--fail-under needs at least one objective")
	case 100*result.MeasuredShare() < c.MinCoverage:
		return fmt.Errorf("only %.1f%% of the range was measured, which is under --min-coverage %g; choose a shorter --range", 100*result.MeasuredShare(), c.MinCoverage)
	}
	isJudged := false
	for _, m := range result.Models {
		if m.Score != nil && *m.Score < *c.FailUnder {
			return cli.CheckError(fmt.Sprintf("the score of %s, %.1f%%, is under %g%%", m.ID(), *m.Score, *c.FailUnder))
		}
		isJudged = isJudged || !slices.ContainsFunc(m.Objectives, func(o analyzer.Outcome) bool { return o.Unasked })
	}
	if !isJudged {
		return errors.New("--fail-under has nothing to judge, since no deployment got a request in this range")
	}
	return nil
}
