package main

import (
	"context"
	"fmt"
	"strings"

	"gpubooster/dashboards"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
)

type dashboardsCommand struct {
	rangeFlags
	OutDir string `default:"out/dashboards" help:"Folder for the four JSON files." placeholder:"DIR"`
	Series string `default:"auto" enum:"auto,recorded,raw" help:"What the panels read: the series of our recording rules (recorded), the engines' own (raw), or the first if the server has them (auto)."`
}

func (c *dashboardsCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	cfg, w, err := g.writer(ctx, c.rangeFlags)
	if err != nil {
		return err
	}
	isRecorded := c.Series == "recorded"
	if c.Series == "auto" && w.Fitted {
		if isRecorded, err = c.hasRules(ctx, cfg, w); err != nil {
			return err
		}
	}
	if isRecorded {
		w = dashboards.Recorded(w)
	}
	paths, err := dashboards.Save(c.OutDir, cfg, w)
	if err != nil {
		return err
	}
	fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	if !w.Fitted {
		fmt.Fprintln(streams.Err, "They are for current vLLM. Give --prometheus-url to fit them to the metrics on your server.")
	}
	if isRecorded {
		fmt.Fprintln(streams.Err, `They read the series that both files of "booster-analyze rules" record.`)
	} else if c.Series == "auto" {
		fmt.Fprintln(streams.Err, `They read raw series. For shorter and faster queries, load both files of "booster-analyze rules" and give --series recorded.`)
	}
	return nil
}

// hasRules reports whether, at the end of the range, the server evaluated the rules for these very dashboards.
func (c *dashboardsCommand) hasRules(ctx context.Context, cfg *config.Config, w query.Writer) (bool, error) {
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		return false, err
	}
	span, _ := c.span() // The writer has checked it.
	found, err := client.Instant(ctx, dashboards.RulesLoaded(cfg, w), span.To)
	return len(found) > 0, err
}
