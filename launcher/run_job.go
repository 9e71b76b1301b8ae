package launcher

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/enginepage"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/preflight"
	"gpubooster/launcher/supervise"
)

// A job is what a launcher supervises: a plan, or a command dressed as one.
type job struct {
	*plan.Plan
	planned       bool
	engine, cache enginepage.Endpoint
	// metricsDir is that of the last start.
	metricsDir string
	// free is the memory of each GPU before the first start, by index.
	free map[int]int64
}

func (c *RunCommand) job(ctx context.Context, log *slog.Logger) (j *job, err error) {
	j = &job{planned: len(c.Command) == 0 || strings.HasPrefix(c.Command[0], "-")}
	if c.EngineURL != "" {
		if j.engine, err = enginepage.ParseEndpoint(c.EngineURL); err != nil {
			return nil, fmt.Errorf("--engine-url: %w", err)
		}
	}
	if !j.planned {
		j.Plan, err = c.commandPlan()
		return j, err
	}

	c.ConfigPath, c.VLLMArgs = c.Config, append(c.VLLMArgs, c.Command...)
	if err := c.serveAt(c.EngineURL); err != nil {
		return nil, err
	}
	if j.Plan, err = c.plan(ctx, log); err != nil {
		return nil, err
	}
	if j.engine, err = enginepage.ParseEndpoint(j.Engine.URL); err == nil && j.Cache != nil {
		j.cache, err = enginepage.ParseEndpoint(j.Cache.URL)
	}
	return j, err
}

func (c *RunCommand) commandPlan() (*plan.Plan, error) {
	if c.EngineURL == "" {
		return nil, errors.New("a command needs --engine-url to say where it will serve, as in --engine-url http://localhost:8000")
	}
	// The key and the drain timeout come as they do for vLLM. No other setting applies.
	settings, err := plan.NewSettings(config.Default(), config.Engine{
		Model: "command", APIKeyFile: c.APIKeyFile, DrainTimeout: c.DrainTimeout, LMCache: config.LMCache{Mode: config.CacheOff},
	}, os.Environ())
	if err != nil {
		return nil, err
	}
	shared, err := settings.Build(plan.Release{})
	if err != nil {
		return nil, err
	}
	p := &plan.Plan{
		Engine: plan.Process{Argv: c.Command, HealthPath: c.HealthPath}, Model: c.ServedModelName,
		APIKey: shared.APIKey, DrainTimeout: shared.DrainTimeout, GPUs: strings.Split(os.Getenv("CUDA_VISIBLE_DEVICES"), ","),
	}
	for i, word := range c.Command {
		if key, ok := strings.CutPrefix(word, "--api-key="); ok {
			p.APIKey = key
		} else if i > 0 && c.Command[i-1] == "--api-key" {
			p.APIKey = word
		}
	}
	return p, nil
}

// options returns the part of a supervisor's options that says what to run.
func (j *job) options() supervise.Options {
	// A certificate bears the name that clients use, and the launcher knows its own child.
	ip, _ := netip.ParseAddr(j.engine.URL.Hostname())
	local := &tls.Config{InsecureSkipVerify: j.planned || ip.IsLoopback() || j.engine.URL.Hostname() == "localhost"}
	engine := supervise.NewHTTPEngine(j.engine, j.APIKey, local)
	opts := supervise.Options{
		Address: j.engine.Name, Model: j.Model, Secret: j.APIKey, Engine: engine, Released: j.released,
		Server: supervise.Service{Argv: j.Engine.Argv, Env: j.engineEnv, Healthy: engine.Answers(j.Engine.HealthPath)},
	}
	if j.Cache != nil {
		opts.Cache = &supervise.Service{
			Argv: j.Cache.Argv, Env: func() ([]string, error) { return j.Cache.Env, nil },
			Healthy: supervise.NewHTTPEngine(j.cache, "", nil).Answers(j.Cache.HealthPath),
		}
	}
	return opts
}

// engineEnv makes a fresh metrics folder: in an old one, the counters of dead workers would count again.
func (j *job) engineEnv() (env []string, err error) {
	if j.MetricsDirVariable == "" {
		return j.Engine.Env, nil
	}
	j.close()
	j.metricsDir, err = os.MkdirTemp("", "booster-metrics-")
	return slices.Concat(j.Engine.Env, []string{j.MetricsDirVariable + "=" + j.metricsDir}), err
}

func (j *job) close() { _ = os.RemoveAll(j.metricsDir) }

// check shows a plan with its checks. Of a command it knows only the address.
func (j *job) check(ctx context.Context, w io.Writer) error {
	if !j.planned {
		return vacant(ctx, j.engine)
	}
	report := preflight.Run(j.Plan, preflight.ThisHost(ctx))
	if err := writeText(w, j.Plan, report); err != nil || !report.Failed() {
		return err
	}
	return errors.New("a check failed, so the engine was not started")
}
