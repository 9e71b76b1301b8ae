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
	plans, err := c.plans(ctx, log)
	if err != nil {
		return err
	}
	host := preflight.Host{Elsewhere: true}
	if c.GPUType == "" {
		host = preflight.ThisHost(ctx)
	} else if host.GPUs, err = preflight.Imagine(c.GPUType, cmp.Or(int(c.GPUCount), plans[0].GPUCount())); err != nil {
		return err
	}
	report := preflight.RunAll(plans, host)
	write := writeText
	if c.Format == "json" {
		write = writeJSON
	}
	if err := write(streams.Out, plans, report); err != nil {
		return err
	}
	if report.Failed() {
		return cli.CheckError("a check failed, so this plan would not start")
	}
	return nil
}

func (c *PlanCommand) plans(ctx context.Context, log *slog.Logger) ([]*plan.Plan, error) {
	settings, err := c.settings(c.EngineURL)
	if err != nil {
		return nil, err
	}
	// Bad settings are refused before the wait for vLLM.
	if _, err := settings.BuildAll(plan.Release{}); err != nil {
		return nil, err
	}
	release, err := inspect(ctx, settings, log)
	if err != nil {
		return nil, err
	}
	return settings.BuildAll(release)
}

func writeText(w io.Writer, plans []*plan.Plan, report preflight.Report) error {
	for _, p := range plans {
		if p.Replicas > 1 {
			fmt.Fprintf(w, "# Replica %d:\n", p.Replica)
		}
		if err := p.Write(w); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	return report.Write(w)
}

// replicaJSON is what differs between replicas.
type replicaJSON struct {
	Engine plan.Process  `json:"engine"`
	Cache  *plan.Process `json:"cache"`
	GPUs   []string      `json:"gpus"`
}

// writeJSON has the first replica at the top level, and all of them under "replicas".
func writeJSON(w io.Writer, plans []*plan.Plan, report preflight.Report) error {
	replicas := make([]replicaJSON, len(plans))
	for i, p := range plans {
		replicas[i] = replicaJSON{Engine: p.Engine.Masked(), GPUs: p.GPUs}
		if p.Cache != nil {
			replicas[i].Cache = new(p.Cache.Masked())
		}
	}
	p := plans[0]
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Model string `json:"model"`
		replicaJSON
		Replicas           []replicaJSON    `json:"replicas"`
		MetricsDirVariable string           `json:"metrics_dir_variable,omitempty"`
		DrainTimeout       float64          `json:"drain_timeout_seconds"`
		LMCacheMode        config.CacheMode `json:"lmcache_mode"`
		LMCacheSettings    []plan.Setting   `json:"lmcache_settings,omitempty"`
		Checks             preflight.Report `json:"checks"`
	}{p.Model, replicas[0], replicas, p.MetricsDirVariable, p.DrainTimeout.Seconds(), p.LMCache.Mode, p.LMCache.Settings, report})
}
