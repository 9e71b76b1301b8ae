package main

import (
	"context"
	"fmt"
	"io"

	"gpubooster/analyzer"
	"gpubooster/analyzer/baseline"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/files"
	"gpubooster/internal/inventory"
	"gpubooster/internal/report"
)

const initName = "booster-analyze init"

type initCommand struct {
	rangeFlags
	Out string `default:"booster.yaml" help:"File to write, or - for standard output. A file that you wrote or edited is never replaced." placeholder:"FILE"`
}

func (c *initCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	span, err := c.span()
	if err != nil {
		return err
	}
	cfg, err := g.load()
	if err != nil {
		return err
	}
	a, err := analyzer.New(cfg)
	if err != nil {
		return err
	}
	file, err := a.Baselines(ctx, span)
	if err != nil {
		return err
	}
	if file.Backtest, err = backtestOf(ctx, file); err != nil {
		return err
	}
	if cfg.Path != "" && !files.IsSealed(cfg.Path, initName) {
		fmt.Fprintf(streams.Err, "The objectives, credentials and engine settings of %s are not copied. To keep them, move the new overrides into it.\n", cfg.Path)
	}
	output := files.Sealed(c.Out, initName, file.Text())
	if c.Out == "-" {
		return output.Write(streams.Out)
	}
	if _, err := files.Save(output); err != nil {
		return err
	}
	printBaselines(streams.Out, file)
	fmt.Fprintln(streams.Err, "Wrote", c.Out)
	return nil
}

// backtestOf replays the rules of the file as it will be read, on the history that it was fitted to.
func backtestOf(ctx context.Context, file *baseline.File) ([]string, error) {
	cfg, err := config.Parse(file.Text())
	if err != nil {
		return nil, fmt.Errorf("the generated configuration is not valid: %w", err)
	}
	cfg.Prometheus = file.Source.Prometheus
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		return nil, err
	}
	result, err := backtestFitted(ctx, cfg, client, file.Span)
	if err != nil {
		return nil, err
	}
	return result.Summary(cfg.Scheme), nil
}

func printBaselines(w io.Writer, file *baseline.File) {
	for _, b := range file.Baselines {
		summary := b.Summary()
		fmt.Fprintln(w, report.OneLine(summary[0]))
		for _, t := range b.Targets {
			fmt.Fprintf(w, "  %s %s (%s)\n", t.Name(), report.Target(t.Objective), t.Evidence())
		}
		for _, line := range summary[1:] {
			fmt.Fprintln(w, " ", line)
		}
	}
	for _, line := range file.Backtest {
		fmt.Fprintln(w, report.OneLine(line))
	}
}
