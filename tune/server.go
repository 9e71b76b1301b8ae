package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/forecast"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/openai"
	"gpubooster/internal/slo"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/verify"
	"gpubooster/loadtest"
	"gpubooster/loadtest/projection"
)

// A realServer is one that a host has started.
type realServer struct {
	*launch
	name        string
	description Description
	// testers has one for each seed.
	testers map[uint64]*loadtest.Tester
}

// Start implements Bench.
func (h *host) Start(ctx context.Context, name string, changes []engine.Change) (Server, error) {
	p, err := h.plan(changes)
	if err != nil {
		return nil, &StartError{err.Error()}
	}
	l, err := h.launch(ctx, name, changes)
	if err != nil {
		return nil, err
	}
	s := &realServer{launch: l, name: name, testers: map[uint64]*loadtest.Tester{}}
	if err = l.awaitReady(ctx); err == nil {
		s.description, err = h.describe(ctx, p)
	}
	if err == nil && engine.FlagsOf(p.Engine.Argv).SecondTier() != engine.NoSecondTier {
		err = s.verifyTier(ctx, p)
	}
	if err != nil {
		return nil, errors.Join(err, l.Stop())
	}
	return s, nil
}

// describe takes the settings from the command line, and the KV cache from the server itself.
func (h *host) describe(ctx context.Context, p *plan.Plan) (d Description, err error) {
	flags := engine.FlagsOf(p.Engine.Argv)
	page, _ := h.load.Metrics[0].Fetch(ctx) // Another program may have no page.
	d = Description{Args: p.Engine.Masked().Argv, Server: forecast.NewServer(), Simulated: page.Simulated, IsVLLM: page.Dialect() == catalog.VLLM}
	if !d.IsVLLM {
		return d, nil
	}
	settings, err := engine.ReadSettings(flags)
	if err != nil {
		return d, &StartError{err.Error()}
	}
	var gpuName string
	if len(h.machine.GPUs) > 0 {
		gpuName = h.machine.GPUs[0].Name
		d.Server.MaxSequences, d.Server.MaxBatchedTokens = engine.DefaultLimits(gpuName, h.machine.GPUs[0].TotalBytes)
	}
	var spec *modelspec.Spec
	if p.Checkpoint.Err == nil {
		spec = &p.Checkpoint.Spec
	}
	d.Hardware = forecast.HardwareOf(spec, gpuName, settings.KVDType)
	d.Server.Engines, d.Server.TensorParallel = settings.Data, 1
	for _, f := range flags {
		// A setting that the model cannot take is part of the fitted costs.
		if had, err := d.Server.Had(f.Change(), d.Hardware); err == nil {
			d.Server = had
		}
	}
	d.Server.TensorParallel = settings.GPUCount() / settings.Data
	readCache(&d.Server, page)
	return d, nil
}

func readCache(s *forecast.Server, page enginepage.Page) {
	cache := page.CacheConfig()
	if cache.EngineTokens == 0 {
		return
	}
	s.BlockSize = cmp.Or(cache.BlockTokens, s.BlockSize)
	s.KVBlocks, s.PrefixCaching = cache.EngineTokens/s.BlockSize, !cache.PrefixCachingOff
	if share, err := strconv.ParseFloat(string(page.CacheLabels()[catalog.MemoryShareLabel]), 64); err == nil {
		s.MemoryShare = share
	}
}

// verifyTier fails a corrupt tier, and one of the search's own that cannot be checked.
func (s *realServer) verifyTier(ctx context.Context, p *plan.Plan) error {
	endpoint := s.load.Endpoints[0]
	check, err := verify.Prepare(ctx, verify.Options{Server: openai.NewServer(endpoint, p.APIKey, nil, nil), Page: endpoint, ChunkTokens: p.LMCache.ChunkTokens})
	var result verify.Result
	if err == nil {
		result = check.Run(ctx)
	} else {
		result = verify.Failed(err)
	}
	isUsers := engine.FlagsOf(s.start.Engine.Argv).SecondTier() != engine.NoSecondTier
	if result.Verdict == catalog.CacheSound || isUsers && result.Verdict != catalog.CacheCorrupt {
		return nil
	}
	return &StartError{"the second cache tier did not pass its check: " + result.Reason}
}

func (s *realServer) Description() Description { return s.description }

func (s *realServer) tester(ctx context.Context, seed uint64) (_ *loadtest.Tester, err error) {
	if s.testers[seed] == nil {
		opts := s.load
		opts.Name, opts.GPUs = s.name, int(gpusOf(s.description.Server))
		opts.Workload.Seed = opts.Workload.Seed<<8 + seed
		s.testers[seed], err = loadtest.New(ctx, opts)
	}
	return s.testers[seed], err
}

func (s *realServer) Measure(ctx context.Context, load Load) (Measurement, error) {
	tester, err := s.tester(ctx, load.Seed)
	if err != nil {
		return Measurement{}, s.blame(err)
	}
	// The tester's rate is one of conversations.
	turns := float64(max(s.load.Workload.Turns, 1))
	level := loadtest.Level{Concurrency: load.Streams, Rate: rounded(load.Rate / turns), Arrivals: loadtest.Poisson, Requests: load.Requests}
	level.Warmup, level.WarmsPrefixes = load.Warmup, true
	run, err := tester.Run(ctx, level)
	if err = cmp.Or(err, ctx.Err()); err == nil && run.Requests.OK == 0 {
		err = &StartError{"no request succeeded; see " + run.Path}
	}
	if err != nil {
		return Measurement{}, s.blame(err)
	}
	met := run.ServiceVerdict(s.objectives) == slo.Met
	if !met && run.ClientLimited != "" {
		s.log.Warn("The tester was the limit, so the server may take more", "run", run.Path, "reason", run.ClientLimited)
	}
	return Measurement{projection.Observe(run, s.description.Server), met, run.Path}, nil
}

// rounded keeps three digits of a rate, which names its run.
func rounded(rate float64) float64 {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(rate, 'g', 3, 64), 64)
	return short
}

// blame returns the launcher's reason in place of an error that came of the server's death.
func (s *realServer) blame(err error) error {
	const noticeTime = time.Second
	select {
	case <-s.ended:
		return s.failure()
	case <-time.After(noticeTime):
		return fmt.Errorf("%s: %w", s.name, err)
	}
}
