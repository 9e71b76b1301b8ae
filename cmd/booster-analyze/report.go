package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/internal/cli"
)

type reportCommand struct {
	rangeFlags
	Format    analyzer.Format `default:"text" enum:"text,json,markdown" help:"Format of the report on standard output: ${enum}."`
	OutDir    string          `help:"Also write performance_report.json and performance_report.md here." placeholder:"DIR"`
	FailUnder *float64        `help:"Exit with status 1 if the score, or that of a model with its own objectives, is under this percentage." placeholder:"SCORE"`
}

func (c *reportCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	if c.FailUnder != nil && !(*c.FailUnder >= 0 && *c.FailUnder <= 100) {
		return errors.New("--fail-under is a percentage from 0 to 100")
	}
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
	result, err := a.Analyze(ctx, span)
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
