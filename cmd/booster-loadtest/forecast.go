package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/report"
	"gpubooster/loadtest"
	"gpubooster/loadtest/projection"
	"gpubooster/loadtest/resultfile"
	"gpubooster/loadtest/workloadflags"
)

type forecastCommand struct {
	Paths    []string            `arg:"" name:"path" help:"Results of one server, ours or another tool's: files, or folders to search."`
	Load     loadFlags           `embed:"" group:"Load"`
	Workload workloadflags.Flags `embed:"" group:"Workload"`

	Server      serverFlags `embed:""`
	ModelConfig string      `group:"Server" placeholder:"PATH" help:"The model's config.json or its folder. It narrows forecasts of other lengths and of memory."`

	Format report.Format `default:"text" enum:"text,json,markdown,html" help:"Format on standard output: ${enum}."`
}

// serverFlags describe the server whose results are fitted, and changes to it.
type serverFlags struct {
	Set           []string         `group:"Server" sep:"none" placeholder:"FLAG=VALUE" help:"Forecast with this change, as in --set=--max-num-seqs=256 or --set=replicas=2. Repeatable."`
	Had           []string         `group:"Server" sep:"none" placeholder:"FLAG=VALUE" help:"A flag that the measured server had, where it was not vLLM's default. Repeatable."`
	KVCacheTokens int              `group:"Server" name:"kv-cache-tokens" placeholder:"N" help:"Size of the measured engine's KV cache, which vLLM logs at start."`
	Hardware      resultfile.Flags `embed:"" group:"Server"`
}

func (c *forecastCommand) Run(g *grammar, streams cli.Streams) error {
	cfg, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	q, err := c.question(cfg)
	if err != nil {
		return err
	}
	runs, err := c.Server.Hardware.Load(c.Paths)
	if err != nil {
		return err
	}
	answer, err := projection.Project(runs, q)
	if err != nil {
		return err
	}
	return report.Write(streams.Out, c.Format, answer)
}

func (c *forecastCommand) question(cfg *config.Config) (q projection.Question, err error) {
	w := c.Workload
	switch {
	case c.Load.Search || c.Load.Shard != "" || c.Load.Arrivals != loadtest.Poisson:
		return q, errors.New("a forecast takes levels of --concurrency, or of --rate with random arrivals, and no --search or --shard")
	case w.PromptFile != "" || w.Turns > 1:
		return q, errors.New("a forecast takes a trace, or lengths and --shared-prefix, and no prompt file or turns")
	case w.PromptColumn != "" || w.BatchSize != 0 || w.ThinkTime.Most > 0 || c.Load.RampTo != 0:
		return q, errors.New("a forecast takes no --prompt-column, --batch-size, --think-time or --ramp-to")
	case w.Trace != "" && (w.SharedPrefix != 0 || w.StatesLengths()):
		return q, errors.New("a trace brings its own lengths and prefixes; leave those flags out")
	case len(c.Load.Rate) > 0 && len(c.Load.Concurrency) > 0:
		return q, errors.New("a forecast takes --concurrency or --rate, not both")
	case !(w.SharedPrefix >= 0 && w.SharedPrefix <= 1):
		return q, errors.New("--shared-prefix is a share from 0 to 1")
	}
	levels, err := c.Load.levels(false)
	prompt, output, lengthsErr := w.Lengths()
	if err = cmp.Or(c.Load.check(), err, lengthsErr); err != nil {
		return q, err
	}
	for _, l := range levels {
		if l = sized(l, false, false); l.Spreads() || l.RampUp > 0 && l.Concurrency > 1 {
			l.Requests = 0 // A run would judge its steady part.
		}
		t := forecast.Traffic{
			Streams: l.Concurrency, Rate: l.Rate, Requests: l.Requests, RampUp: l.RampUp, Reuse: w.SharedPrefix,
			Prompt: prompt, Output: output,
		}
		t.WorkingSet = float64(w.Prefixes) * t.Reuse * t.Prompt.Mean
		q.Levels = append(q.Levels, projection.Level{Name: l.String(), Traffic: t})
	}
	if w.Trace != "" {
		if q.Levels, err = replayLevels(w.Trace, &c.Load); err != nil {
			return q, err
		}
	}
	if c.ModelConfig != "" {
		spec, err := modelspec.Load(c.ModelConfig, "")
		if err != nil {
			return q, fmt.Errorf("--model-config: %w", err)
		}
		q.Spec = &spec
	}
	err = c.Server.apply(&q, cfg)
	return q, err
}

func (f *serverFlags) apply(q *projection.Question, cfg *config.Config) (err error) {
	if f.KVCacheTokens < 0 {
		return errors.New("--kv-cache-tokens must be above 0")
	}
	var hadErr error
	q.Objectives = cfg.ForLoadTest
	q.Changes, err = engine.ParseChanges(f.Set)
	if q.Settings, hadErr = engine.ParseChanges(f.Had); f.KVCacheTokens > 0 {
		blocks := max(f.KVCacheTokens/forecast.NewServer().BlockSize, 1)
		q.Settings = append(q.Settings, engine.Change{Setting: "--num-gpu-blocks-override", Proposed: strconv.Itoa(blocks)})
	}
	return errors.Join(err, hadErr)
}
