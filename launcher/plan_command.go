package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/preflight"
)

// PlanCommand prints what would be started, and checks it.
type PlanCommand struct {
	Config string `placeholder:"FILE" env:"BOOSTER_CONFIG" help:"Configuration file. Default: booster.yaml, if there is one."`
	Flags

	EngineURL string       `name:"engine-url" placeholder:"URL" help:"Sets vLLM's host and port."`
	Format    string       `enum:"text,json" default:"text" help:"Format of the plan on standard output: ${enum}."`
	GPUType   string       `name:"gpu-type" placeholder:"TYPE" help:"Plan for another host with these GPUs: a name like H100, or a size like 48GiB."`
	GPUCount  config.Count `name:"gpu-count" placeholder:"N" help:"How many GPUs that host has. Default: as many as the plan needs."`
	Further   []string     `arg:"" optional:"" name:"vllm-flag" help:"Further flags of vllm serve, after --."`
}

// Run returns a cli.CheckError if a check fails.
func (c *PlanCommand) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	if c.GPUCount != 0 && c.GPUType == "" {
		return errors.New("--gpu-count needs --gpu-type")
	}
	c.ConfigPath, c.VLLMArgs = c.Config, append(c.VLLMArgs, c.Further...)
	if err := c.serveAt(c.EngineURL); err != nil {
		return err
	}
	p, err := c.plan(ctx, log)
	if err != nil {
		return err
	}
	host := preflight.Host{Elsewhere: true}
	if c.GPUType == "" {
		host = preflight.ThisHost(ctx)
	} else if host.GPUs, err = preflight.Imagine(c.GPUType, cmp.Or(int(c.GPUCount), p.Shape.GPUCount())); err != nil {
		return err
	}
	report := preflight.Run(p, host)
	write := writeText
	if c.Format == "json" {
		write = writeJSON
	}
	if err := write(streams.Out, p, report); err != nil {
		return err
	}
	if report.Failed() {
		return cli.CheckError("a check failed, so this plan would not start")
	}
	return nil
}

func writeText(w io.Writer, p *plan.Plan, report preflight.Report) error {
	if err := p.Write(w); err != nil {
		return err
	}
	fmt.Fprintln(w)
	return report.Write(w)
}

func writeJSON(w io.Writer, p *plan.Plan, report preflight.Report) error {
	var cache *plan.Process
	if p.Cache != nil {
		cache = new(p.Cache.Masked())
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Model              string           `json:"model"`
		Engine             plan.Process     `json:"engine"`
		Cache              *plan.Process    `json:"cache"`
		GPUs               []string         `json:"gpus"`
		MetricsDirVariable string           `json:"metrics_dir_variable,omitempty"`
		DrainTimeout       float64          `json:"drain_timeout_seconds"`
		LMCacheMode        config.CacheMode `json:"lmcache_mode"`
		LMCacheSettings    []plan.Setting   `json:"lmcache_settings,omitempty"`
		Checks             preflight.Report `json:"checks"`
	}{p.Model, p.Engine.Masked(), cache, p.GPUs, p.MetricsDirVariable, p.DrainTimeout.Seconds(), p.LMCache.Mode, p.LMCache.Settings, report})
}
