package main

import (
	"fmt"
	"slices"

	"gpubooster/internal/cli"
	"gpubooster/internal/report"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/resultfile"
)

type compareCommand struct {
	A       string `arg:"" help:"The runs to compare with: a folder or a result file, ours or another tool's."`
	B       string `arg:"" help:"The runs to judge."`
	Repeats bool   `help:"Take the runs of earlier invocations for repeats. Default: only the latest of each level counts."`

	Format report.Format `default:"text" enum:"text,json,markdown,html" help:"Format on standard output: ${enum}."`
}

func (c *compareCommand) Run(streams cli.Streams) error {
	a, err := resultfile.Load(c.A)
	if err != nil {
		return err
	}
	b, err := resultfile.Load(c.B)
	if err != nil {
		return err
	}
	// B may be the folder that A was copied from.
	b = slices.DeleteFunc(b, func(r *result.Run) bool {
		return slices.ContainsFunc(a, func(other *result.Run) bool { return other.Identity() == r.Identity() })
	})
	if len(b) == 0 {
		return fmt.Errorf("every run of %s is in %s too, and a run cannot be compared with itself", c.B, c.A)
	}
	if !c.Repeats {
		a, b = compare.LatestOfEach(a), compare.LatestOfEach(b)
	}
	differences, err := compare.Runs(a, b)
	if err != nil {
		return err
	}
	return report.Write(streams.Out, c.Format, differences)
}
