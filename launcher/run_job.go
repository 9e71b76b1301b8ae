package launcher

import (
	"cmp"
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
	"sync/atomic"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/enginepage"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/preflight"
	"gpubooster/launcher/supervise"
)

// A job is what a launcher supervises: a plan, or a command dressed as one.
type job struct {
	*plan.Plan
	// settings is nil for a command.
	settings      *plan.Settings
	engine, cache enginepage.Endpoint
	// tierDropped is set once the engine runs without its second cache tier.
	tierDropped atomic.Bool
	// metricsDir is that of the last start.
	metricsDir string
	// free is the memory of each GPU before the first start, by index.
	free map[int]int64
}

// HasCommand reports whether a command takes the place of a plan.
func (c *RunCommand) HasCommand() bool {
	return len(c.Command) > 0 && !strings.HasPrefix(c.Command[0], "-")
}

func (c *RunCommand) settings() (*plan.Settings, error) {
	flags := c.Flags
	flags.ConfigPath, flags.VLLMArgs = c.Config, slices.Concat(c.VLLMArgs, c.Command)
	settings, err := flags.settings(c.EngineURL)
	if err == nil {
		settings.StartupTimeout = c.StartupTimeout
	}
	return settings, err
}

// Outline returns what Run would start for each replica, at once. The plans have the
// addresses, the GPUs and the key, but not the flags that depend on vLLM's release.
func (c *RunCommand) Outline() ([]*plan.Plan, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	if c.HasCommand() {
		p, err := c.commandPlan()
		return []*plan.Plan{p}, err
	}
	settings, err := c.settings()
	if err != nil {
		return nil, err
	}
	return settings.BuildAll(plan.Release{})
}

// Inspected returns the first plan of Outline with the model's configuration, if that can be read.
// The model of a command is the word after "serve", as vLLM has it.
func (c *RunCommand) Inspected(ctx context.Context) (*plan.Plan, error) {
	plans, err := c.Outline()
	if err != nil {
		return nil, err
	}
	ofModel := *c
	if c.HasCommand() {
		i := slices.Index(c.Command, "serve") + 1
		if i == 0 || i == len(c.Command) || engine.IsFlag(c.Command[i]) {
			plans[0].Checkpoint.Err = errors.New("the command names no model")
			return plans[0], nil
		}
		ofModel.Command, ofModel.Model = nil, c.Command[i]
	}
	settings, err := ofModel.settings()
	if err != nil {
		return nil, err
	}
	settings.ReadModel(ctx)
	read, err := settings.Build(plan.Release{})
	if err == nil {
		plans[0].Checkpoint = read.Checkpoint
	}
	return plans[0], err
}

// job completes the outline of one replica.
func (c *RunCommand) job(ctx context.Context, outline *plan.Plan, log *slog.Logger) (j *job, err error) {
	j = &job{Plan: outline}
	engineURL := c.EngineURL // That of a command may hold a password.
	if !c.HasCommand() {
		if j.settings, err = c.settings(); err != nil {
			return nil, err
		}
		j.settings = j.settings.ForReplica(outline.Replica)
		release, err := inspect(ctx, j.settings, log)
		if err != nil {
			return nil, err
		}
		if j.Plan, err = j.settings.Build(release); err != nil {
			return nil, err
		}
		engineURL = j.Engine.URL
	}
	if j.engine, err = enginepage.ParseEndpoint(engineURL); err == nil && j.Cache != nil {
		j.cache, err = enginepage.ParseEndpoint(j.Cache.URL)
	}
	return j, err
}

func (c *RunCommand) commandPlan() (*plan.Plan, error) {
	if c.EngineURL == "" {
		return nil, errors.New("a command needs --engine-url to say where it will serve, as in --engine-url http://localhost:8000")
	}
	if c.Replicas > 1 {
		return nil, errors.New("--replicas needs a model to plan for, since the launcher cannot change a command's port and GPUs")
	}
	endpoint, err := enginepage.ParseEndpoint(c.EngineURL)
	if err != nil {
		return nil, fmt.Errorf("--engine-url: %w", err)
	}
	// The key and the drain timeout come as they do for vLLM. No other setting applies.
	settings, err := plan.NewSettings(config.Default(), config.Engine{Model: "command", APIKeyFile: c.APIKeyFile, DrainTimeout: c.DrainTimeout}, os.Environ())
	if err != nil {
		return nil, err
	}
	shared, err := settings.Build(plan.Release{})
	if err != nil {
		return nil, err
	}
	flags := engine.FlagsOf(c.Command)
	return &plan.Plan{
		Engine: plan.Process{Argv: c.Command, URL: endpoint.Base().String(), HealthPath: c.HealthPath}, Model: c.ServedModelName, Replicas: 1,
		APIKey: cmp.Or(flags.Value("api-key"), shared.APIKey), Secrets: append(shared.Secrets, plan.CommandSecrets(c.Command, nil)...),
		DrainTimeout: shared.DrainTimeout, GPUs: strings.Split(os.Getenv("CUDA_VISIBLE_DEVICES"), ","),
	}, nil
}

// tlsConfig trusts the launcher's own child, whose certificate bears the name that clients use.
func (j *job) tlsConfig() *tls.Config {
	host := j.engine.URL.Hostname()
	ip, _ := netip.ParseAddr(host)
	return &tls.Config{InsecureSkipVerify: j.settings != nil || ip.IsLoopback() || host == "localhost"}
}

func (j *job) api() *supervise.HTTPEngine {
	return supervise.NewHTTPEngine(j.engine, j.APIKey, j.tlsConfig())
}

func (j *job) server() supervise.Service {
	return supervise.Service{Argv: j.Engine.Argv, Env: j.engineEnv, Healthy: j.api().Answers(j.Engine.HealthPath)}
}

// options returns the part of a supervisor's options that says what to run.
func (j *job) options() supervise.Options {
	opts := supervise.Options{Address: j.engine.Name, Model: j.Model, Secrets: j.Secrets, Engine: j.api(), Released: j.released, Server: j.server()}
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
	if j.settings == nil {
		return vacant(ctx, j.engine)
	}
	report := preflight.Run(j.Plan, preflight.ThisHost(ctx))
	if err := writeText(w, []*plan.Plan{j.Plan}, report); err != nil || !report.Failed() {
		return err
	}
	return errors.New("a check failed, so the engine was not started")
}
