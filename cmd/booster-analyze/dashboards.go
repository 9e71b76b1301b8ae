package main

import (
	"context"
	"fmt"
	"strings"

	"gpubooster/dashboards"
	"gpubooster/internal/cli"
)

type dashboardsCommand struct {
	rangeFlags
	OutDir string `default:"out/dashboards" help:"Folder for the four JSON files." placeholder:"DIR"`
}

func (c *dashboardsCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	cfg, w, err := g.writer(ctx, c.rangeFlags)
	if err != nil {
		return err
	}
	paths, err := dashboards.Save(c.OutDir, cfg, w)
	if err != nil {
		return err
	}
	fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	if !w.Fitted {
		fmt.Fprintln(streams.Err, "They are for current vLLM. Give --prometheus-url to fit them to the metrics on your server.")
	}
	return nil
}
