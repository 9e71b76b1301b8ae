package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/cachesize"
	"gpubooster/loadtest/projection"
	"gpubooster/loadtest/trace"
)

type cacheCommand struct {
	Trace string `arg:"" name:"file" help:"A trace with block ids (the tap's, Mooncake or Bailian), or a prompt file."`

	CapacityBlocks []wholeNumber `placeholder:"N" help:"Capacities to show, in the trace's blocks. Default: round ones that span the curve."`
	CapacityTokens []wholeNumber `placeholder:"N" help:"Capacities to show, in tokens."`
	CapacityGiB    []float64     `name:"capacity-gib" placeholder:"N" help:"Capacities to show, in GiB. Needs --model-config."`
	ChunkTokens    []wholeNumber `placeholder:"N" help:"Chunk sizes to compare: multiples of the trace's block."`
	ModelConfig    string        `placeholder:"PATH" help:"A model's config.json or its folder, for sizes in GiB."`
	KVCacheDType   string        `name:"kv-cache-dtype" default:"auto" enum:"auto,fp8,fp8_e4m3,fp8_e5m2" help:"As in vLLM: ${enum}. With auto, a number has 16 bits."`

	Prompts promptFileFlags `embed:"" group:"Prompt file"`

	Results    []string    `group:"Server" sep:"none" placeholder:"PATH" help:"Load-test results of your server, to forecast TTFT and cost with each size of second tier. Repeatable."`
	TraceSpeed float64     `group:"Server" default:"1" help:"Multiple of the trace's own pace, for that forecast."`
	Server     serverFlags `embed:""`
	Price      priceFlag   `embed:"" group:"Server"`

	Format report.Format `default:"text" enum:"text,json,markdown,html" help:"Format of the result on standard output: ${enum}."`
	OutDir string        `placeholder:"DIR" help:"Also write cache.html, cache.json and cache.md with its chart here."`
}

// A wholeNumber is an item of a list, in which 10,000 must not pass for 10 and 0.
type wholeNumber int64

func (n *wholeNumber) UnmarshalText(text []byte) error {
	digits := strings.TrimSpace(string(text))
	v, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || len(digits) > 1 && digits[0] == '0' {
		return fmt.Errorf("expected whole numbers in digits only, like 1000,10000, but found %q", text)
	}
	*n = wholeNumber(v)
	return nil
}

func (c *cacheCommand) Run(g *grammar, streams cli.Streams) error {
	cfg, err := config.Load(g.Config)
	if err != nil {
		return err
	}
	var (
		opts     cachesize.Options
		warnings []string
		question projection.TierQuestion
	)
	// The preset's hit ratio stands in for an objective that is not set.
	for _, o := range slices.Concat(slo.Saturated(), cfg.ForLoadTest(c.ModelConfig)) {
		if o.Figure == figure.CacheHitRatio && o.Comparison == slo.AtLeast {
			opts.Target = o.Target
		}
	}
	if c.ModelConfig != "" {
		spec, err := modelspec.Load(c.ModelConfig, "")
		if err != nil {
			return fmt.Errorf("--model-config needs a config.json or its folder: %w", err)
		}
		question.Spec = &spec
		size, even := spec.KVBytesPerToken(modelspec.KVElementBytes(c.KVCacheDType, ""))
		if even {
			opts.BytesPerToken = size
		} else {
			warnings = append(warnings, "No sizes in GiB: the model has sliding-window or recurrent layers, so its cache has no fixed size a token.")
		}
	}
	t, err := c.Prompts.readTrace(c.Trace)
	if err != nil {
		return err
	}
	if err := c.sizes(&opts, int64(max(t.BlockTokens, 1))); err != nil {
		return err
	}
	r, err := cachesize.Analyze(filepath.Base(c.Trace), t, opts)
	if err != nil {
		return err
	}
	r.Warnings = append(r.Warnings, warnings...)
	if len(c.Results) > 0 {
		// A tier also holds what the GPUs do, so a smaller one than theirs is shown only on request.
		if question.Tokens = r.TierSizes(0); len(opts.Capacities) == 0 {
			question.Tokens = r.TierSizes(int64(c.Server.KVCacheTokens))
		}
		if r.Tiers, err = c.forecastTiers(question, t, cfg); err != nil {
			return err
		}
	}
	if c.OutDir != "" {
		paths, err := report.Save(c.OutDir, "cache", r)
		if err != nil {
			return err
		}
		fmt.Fprintln(streams.Err, "Wrote", strings.Join(paths, ", "))
	}
	return report.Write(streams.Out, c.Format, r)
}

func (c *cacheCommand) forecastTiers(q projection.TierQuestion, t *trace.Trace, cfg *config.Config) (*projection.Tiers, error) {
	const slowest, fastest = 1e-3, 1e6
	if !(c.TraceSpeed >= slowest && c.TraceSpeed <= fastest) {
		return nil, fmt.Errorf("--trace-speed must be from %g to %.0f", slowest, fastest)
	}
	if err := c.Server.apply(&q.Question, cfg); err != nil {
		return nil, err
	}
	runs, err := c.Server.Hardware.Load(c.Results)
	if err != nil {
		return nil, err
	}
	q.Traffic, q.GPUHourPrice = projection.Replay(t).Times(c.TraceSpeed), float64(cmp.Or(c.Price.GPUHourPrice, cfg.GPUs.HourlyPrice))
	return projection.ProjectTiers(runs, q)
}

// sizes sets the chunk sizes, and the capacities in whole blocks.
func (c *cacheCommand) sizes(o *cachesize.Options, blockTokens int64) error {
	for _, size := range c.ChunkTokens {
		o.ChunkTokens = append(o.ChunkTokens, int64(size))
	}
	for _, blocks := range c.CapacityBlocks {
		o.Capacities = append(o.Capacities, int64(blocks))
	}
	for _, tokens := range c.CapacityTokens {
		o.Capacities = append(o.Capacities, int64(tokens)/blockTokens)
	}
	for _, size := range c.CapacityGiB {
		if o.BytesPerToken == 0 {
			return errors.New("--capacity-gib needs --model-config, with the config.json of a model that has full attention in every layer")
		}
		blocks := size * cachesize.GiB / float64(o.BytesPerToken) / float64(blockTokens)
		if valid := size > 0 && blocks <= cachesize.MaxCapacity; !valid {
			return fmt.Errorf("--capacity-gib %g is out of range; give sizes like 40,80.5", size)
		}
		o.Capacities = append(o.Capacities, int64(blocks))
	}
	return nil
}
