package tune

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/slo"
	"gpubooster/launcher"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/preflight"
	"gpubooster/launcher/supervise/proctree"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/workload"
	"gpubooster/stack/loaddiagnosis"
)

// A host is the Bench that starts real servers on this machine.
type host struct {
	command *Command
	// start is the plan of the starting point.
	start   *plan.Plan
	machine preflight.Host
	// startChecks are the results of the starting point's preflight.
	startChecks []preflight.Check
	// load is that of every run, less its name and its seed.
	load       loadtest.Options
	objectives []slo.Objective
	folder     *folder
	// guard keeps a second search away from the same address.
	guard *proctree.Claim
	log   *slog.Logger
}

func (c *Command) newHost(ctx context.Context, cfg *config.Config, log *slog.Logger) (_ *host, err error) {
	h := &host{command: c, machine: preflight.ThisHost(ctx), load: loadtest.Defaults(), log: log}
	launch := c.launcher(nil)
	if h.start, err = launch.Inspected(ctx); err != nil {
		return nil, err
	}
	if !launch.HasCommand() {
		h.startChecks = preflight.Run(h.start, h.machine)
	}
	if err := h.prepareLoad(ctx, cfg); err != nil {
		return nil, err
	}
	h.guard, err = launch.Claim(ctx, "tune-"+h.claim(), log)
	if other, isOwned := errors.AsType[*proctree.OwnedError](err); isOwned {
		return nil, fmt.Errorf("another search (pid %d) uses that address; wait for it, or choose another port", other.PID)
	} else if err != nil {
		return nil, err
	}
	h.guard.Publish(proctree.Notice{})
	if h.folder, err = openFolder(c.OutDir, h.question()); err != nil {
		return nil, errors.Join(err, h.guard.Close())
	}
	h.load.OutDir = h.folder.path
	return h, nil
}

func (h *host) close() {
	_ = h.guard.Close()          // The end of this process frees it anyway.
	_ = os.Remove(h.folder.path) // It goes only if it is empty.
}

func (h *host) claim() string { return launcher.ClaimName([]*plan.Plan{h.start}) }

func (h *host) prepareLoad(ctx context.Context, cfg *config.Config) error {
	c := h.command
	url := h.start.Engine.URL
	if c.launcher(nil).HasCommand() {
		url = c.EngineURL // It may hold a password.
	}
	endpoint, err := enginepage.ParseEndpoint(url)
	if err != nil {
		return err
	}
	served := cmp.Or(h.start.Model, engine.FlagsOf(h.start.Engine.Argv).Value("served-model-name"), h.start.Checkpoint.Source)
	h.objectives = slices.DeleteFunc(cfg.ForLoadTest(served), func(o slo.Objective) bool { return !o.Figure.IsService() || !result.Measurable(o) })
	h.load.Endpoints, h.load.Metrics = []enginepage.Endpoint{endpoint}, []enginepage.Endpoint{endpoint}
	h.load.APIKey, h.load.Logger, h.load.Diagnose = h.start.APIKey, h.log, loaddiagnosis.With(cfg)
	h.load.Objectives = func(string) []slo.Objective { return h.objectives }
	c.Workload.Apply(&h.load)
	if err := c.History.apply(ctx, *cfg, served, &h.load.Workload); err != nil {
		return err
	}
	// A bad file must show before a model has loaded for minutes.
	_, err = workload.Open(h.load.Workload)
	return err
}

// question is the same for two searches only if the trials of one hold for the other.
func (h *host) question() string {
	c, hash := h.command, sha256.New()
	var flags loadtest.Options // A history moves on, so its flags stand for it.
	c.Workload.Apply(&flags)
	fmt.Fprintln(hash, h.start.Digest(), flags.Workload, c.History, c.Rate, c.Minimize, c.Pin, c.AllowLossy)
	for _, o := range h.objectives {
		fmt.Fprintln(hash, o.Name(), o.Target)
	}
	if file, err := os.Stat(cmp.Or(c.Workload.PromptFile, c.Workload.Trace)); err == nil {
		fmt.Fprintln(hash, file.Size(), file.ModTime().UnixNano())
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// plan returns what the launcher would start after some changes.
func (h *host) plan(changes []engine.Change) (*plan.Plan, error) {
	plans, err := h.command.launcher(changes).Outline()
	if err != nil {
		return nil, err
	}
	plans[0].Checkpoint = h.start.Checkpoint
	return plans[0], nil
}

// admits reports whether changes pass every check before a start that the starting point passes.
func (h *host) admits(changes []engine.Change) bool {
	p, err := h.plan(changes)
	if err != nil || h.command.launcher(nil).HasCommand() {
		return err == nil
	}
	return !slices.ContainsFunc(preflight.Run(p, h.machine), func(c preflight.Check) bool {
		return c.Status == preflight.Failed && !slices.Contains(h.startChecks, c)
	})
}
