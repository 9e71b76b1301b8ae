package tune

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
	"gpubooster/launcher"
	"gpubooster/launcher/preflight"
	"gpubooster/loadtest/workloadflags"
)

// Command is "booster tune".
type Command struct {
	Config string `placeholder:"FILE" env:"BOOSTER_CONFIG" help:"Configuration file, with the objectives. Default: booster.yaml, if there is one."`

	Rate      float64       `group:"Goal" placeholder:"RATE" help:"Serve so many requests a second. Default: find the highest rate for each GPU."`
	Minimize  string        `group:"Goal" default:"gpus" enum:"gpus,latency" help:"What to save at --rate: ${enum}."`
	Budget    time.Duration `group:"Goal" default:"1h" help:"How long the search may take."`
	MaxStarts int           `group:"Goal" default:"5" help:"How often the server may be started."`

	Pin        []string `group:"Settings to search" placeholder:"FLAG" help:"Leave this flag as it is, as in --pin=--max-num-seqs. Repeatable."`
	Try        []string `group:"Settings to search" sep:"none" placeholder:"FLAG=VALUE" help:"Try a value of any flag for real, as in --try=--block-size=32. Repeatable."`
	MaxGPUs    int      `group:"Settings to search" name:"max-gpus" placeholder:"N" help:"Search tensor parallel sizes up to so many GPUs. Default: leave the size as it is."`
	AllowLossy bool     `group:"Settings to search" help:"Also search settings that can change the model's answers, such as an 8-bit KV cache."`

	Workload workloadflags.Flags `embed:"" group:"Workload"`
	History  historyFlags        `embed:"" group:"Workload"`

	Launch         launcher.Flags `embed:"" group:"Server"`
	EngineURL      string         `group:"Server" name:"engine-url" placeholder:"URL" help:"Where COMMAND will serve. Without one, it sets vLLM's host and port."`
	StartupTimeout time.Duration  `group:"Server" default:"1h" help:"How long a start may take, download included."`
	StateDir       string         `group:"Server" placeholder:"DIR" env:"BOOSTER_STATE_DIR" help:"Where launchers note their processes. Default: ~/.local/state/gpu-booster."`
	Command        []string       `arg:"" optional:"" help:"After --, further flags of vllm serve, or another command that serves at --engine-url."`

	OutDir string        `default:"results" placeholder:"DIR" help:"Folder in which the search gets a folder for its runs, logs and report."`
	Format report.Format `default:"text" enum:"text,json,markdown,html" help:"Format of the result on standard output: ${enum}."`

	// TrialChanges is set in the launcher of a trial, which is this program again.
	TrialChanges string `hidden:"" env:"BOOSTER_TRIAL_CHANGES"`
}

// Run searches and prints the result. It returns a cli.CheckError if no settings met the objectives.
func (c *Command) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	if c.TrialChanges != "" {
		return c.runLauncher(ctx, streams, log)
	}
	if err := c.check(); err != nil {
		return err
	}
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Budget, errors.New("the time of --budget is used up"))
	defer cancel()
	bench, err := c.newHost(ctx, cfg, log)
	if err != nil {
		return err
	}
	defer bench.close()
	opts, err := c.options(bench)
	if err != nil {
		return err
	}
	earlier := bench.folder.Trials
	if len(earlier) > 0 {
		log.Info("Going on with an interrupted search", "folder", bench.folder.path, "trials_done", len(earlier))
	}
	result, stopped := Search(ctx, bench, opts, earlier)
	if result == nil {
		return stopped
	}
	// Ctrl-C and the end of the budget are ordinary ends.
	if stopped != nil {
		result.Stopped = stopped.Error()
	}
	if ctx.Err() != nil {
		stopped = nil
	}
	result.HourlyPrice = float64(cfg.GPUs.HourlyPrice)
	return errors.Join(stopped, c.conclude(streams, bench, result))
}

func (c *Command) check() error {
	switch {
	case !(c.Rate >= 0) || c.Rate > 1e6 || c.MaxGPUs < 0:
		return errors.New("--rate must be from 0 to 1,000,000, and --max-gpus must not be negative")
	case c.Budget <= 0 || c.MaxStarts < 1:
		return errors.New("--budget and --max-starts must be above 0")
	case c.Minimize == "latency" && c.Rate == 0:
		return errors.New("--minimize latency needs the load at which to measure it, as in --rate 5")
	case c.Launch.Replicas > 1:
		return errors.New("one replica is tuned; --rate tells how many of them a load takes")
	case c.Workload.ReusePrompts:
		return errors.New("--reuse-prompts would let a run find its prompts in the cache, and so show a gain that is none")
	}
	return nil
}

// guessedDrafts are taken from the prompt, so they need no second model and leave the answers as they are.
var guessedDrafts = engine.Change{
	Setting:  "--speculative-config",
	Proposed: `{"method":"ngram","num_speculative_tokens":3,"prompt_lookup_max":4}`,
}

func (c *Command) options(h *host) (opts Options, err error) {
	const loadsPerStart, shortest, longest = 25, 3, 60
	w := h.load.Workload
	opts = Options{
		Objectives: h.objectives, Rate: c.Rate, WantsLatency: c.Minimize == "latency", MaxStarts: c.MaxStarts, Logger: h.log, Done: h.folder.save,
		LeastSeconds: min(max(c.Budget.Seconds()/loadsPerStart/float64(c.MaxStarts), shortest), longest),
		Reuse:        w.SharedPrefix, Prefixes: w.Prefixes, MayHideReuse: w.PromptFile != "" || w.TraceFile != "" || w.Turns > 1,
		Space: Space{GPUs: c.MaxGPUs, AllowsLossy: c.AllowLossy, Admits: h.admits, TierGiB: tierGiB(h.machine)},
	}
	for _, flag := range c.Pin {
		opts.Space.Pinned = append(opts.Space.Pinned, "--"+engine.NewFlag(strings.ReplaceAll(strings.TrimLeft(flag, "-"), "_", "-")).Setting())
	}
	if opts.Space.Tried, err = engine.ParseChanges(c.Try); err != nil {
		return opts, fmt.Errorf("--try: %w", err)
	}
	if h.start.Settings.SecondTier != engine.NoSecondTier {
		opts.Space.TierGiB = 0
	}
	// Only real text shows how many drafts are accepted.
	if isVLLM := h.start.Checkpoint.Source != ""; isVLLM && w.PromptFile != "" && !engine.FlagsOf(h.start.Engine.Argv).Mentions("speculative-config") {
		opts.Space.Spare = slices.Concat(opts.Space.free([]knob{{guessedDrafts}})...)
	}
	return opts, opts.Space.check()
}

// tierGiB returns half of the host memory that is free.
func tierGiB(machine preflight.Host) float64 {
	free := machine.AvailableBytes
	if machine.LimitBytes > 0 {
		free = min(free, machine.LimitBytes)
	}
	return float64(free >> 31)
}

func (c *Command) conclude(streams cli.Streams, h *host, r *Result) error {
	if err := r.compareAtEqualLoad(); err != nil {
		h.log.Warn("The runs at equal load cannot be compared", "err", err)
	}
	if err := report.Write(streams.Out, c.Format, r); err != nil {
		return err
	}
	paths, err := report.Save(h.folder.path, "tuning", r)
	if err != nil {
		return err
	}
	fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	if r.Stopped == "" {
		err = h.folder.finish()
	}
	if err == nil && r.Best.Rate == 0 {
		return cli.CheckError("no settings met the objectives")
	}
	return err
}
