package exporter

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/gpu"
	"gpubooster/internal/gpu/nvml"
)

// Flags are the command-line flags of every command that runs an exporter.
// URLs are parsed later, because the flag parser quotes a value that it rejects.
type Flags struct {
	EngineURLs  []string `name:"engine-url" env:"BOOSTER_ENGINE_URL" sep:" " placeholder:"URL" help:"A model server's base URL, /v1 URL or metrics URL. Repeat for each one."`
	EngineGPUs  []string `name:"engine-gpus" sep:"none" placeholder:"GPUS" help:"The GPUs that an engine runs on: all, none, or indexes and UUIDs with commas. Give it once for each --engine-url. It turns on the energy and per-GPU token metrics."`
	LMCacheURLs []string `name:"lmcache-url" sep:"none" placeholder:"URLS" help:"Where an engine's LMCache serves its own metrics: none, or URLs with commas. Give it once for each --engine-url."`

	GPUs        string `name:"gpus" placeholder:"GPUS" help:"Which GPUs to read, not how many: all, none, or indexes and UUIDs with commas. Default: all."`
	Processes   bool   `name:"gpu-processes" help:"Also export the GPU memory of each process."`
	NVMLLibrary string `name:"nvml-library" placeholder:"FILE" help:"Path of libnvidia-ml.so.1, if the loader does not find it."`

	PollInterval time.Duration `default:"5s" help:"How often to read GPUs and engines."`
	PollTimeout  time.Duration `default:"5s" help:"How long a GPU or a page may take before it counts as down."`
	Window       time.Duration `default:"1m" help:"Time over which ratios and rates are taken."`
}

// none stands for an engine that has no value in a per-engine flag.
const none = "none"

// Pages lists the endpoints that flags name.
type Pages struct{ Engines, LMCache []enginepage.Endpoint }

// Options checks the flags.
func (f *Flags) Options(log *slog.Logger) (Options, Pages, error) {
	opts := Options{Window: f.Window, Timeout: f.PollTimeout, Logger: log}
	if min(f.PollInterval, f.PollTimeout, f.Window) < time.Millisecond {
		return opts, Pages{}, errors.New("--poll-interval, --poll-timeout and --window must be at least 1ms")
	}
	if !strings.EqualFold(f.GPUs, none) {
		opts.GPUs.Open, opts.GPUs.Processes = nvml.Opener(f.NVMLLibrary), f.Processes
	}
	if opts.GPUs.Open != nil && f.GPUs != "" {
		var err error
		if opts.GPUs.Select, err = gpu.ParseSelection(f.GPUs); err != nil {
			return opts, Pages{}, fmt.Errorf("--gpus: %w", err)
		}
	}
	for flag, values := range map[string][]string{"--engine-gpus": f.EngineGPUs, "--lmcache-url": f.LMCacheURLs} {
		if len(values) > 0 && len(values) != len(f.EngineURLs) {
			return opts, Pages{}, fmt.Errorf("%d of %s for %d of --engine-url; give one for each engine, in the same order, with %q where there is none",
				len(values), flag, len(f.EngineURLs), none)
		}
	}
	var pages Pages
	for i := range f.EngineURLs {
		engine, err := f.engine(i, &pages)
		if err != nil {
			return opts, Pages{}, err
		}
		opts.Engines = append(opts.Engines, engine)
	}
	return opts, pages, nil
}

func (f *Flags) engine(i int, pages *Pages) (e Engine, err error) {
	if e.Page, err = addPage(&pages.Engines, f.EngineURLs[i]); err != nil {
		return e, fmt.Errorf("--engine-url number %d: %w", i+1, err)
	}
	if len(f.EngineGPUs) > 0 && !strings.EqualFold(f.EngineGPUs[i], none) {
		selection, err := gpu.ParseSelection(f.EngineGPUs[i])
		if err != nil {
			return e, fmt.Errorf("--engine-gpus number %d: %w", i+1, err)
		}
		if strings.EqualFold(f.GPUs, none) {
			return e, errors.New("--engine-gpus needs GPUs to be read, and --gpus none reads none; drop one of the two")
		}
		e.GPUs = &selection
	}
	if len(f.LMCacheURLs) > 0 && !strings.EqualFold(f.LMCacheURLs[i], none) {
		for rawURL := range strings.SplitSeq(f.LMCacheURLs[i], ",") {
			page, err := addPage(&pages.LMCache, strings.TrimSpace(rawURL))
			if err != nil {
				return e, fmt.Errorf("--lmcache-url number %d: %w", i+1, err)
			}
			e.LMCache = append(e.LMCache, page)
		}
	}
	return e, nil
}

func addPage(to *[]enginepage.Endpoint, rawURL string) (Page, error) {
	endpoint, err := enginepage.ParseEndpoint(rawURL)
	if err != nil {
		return Page{}, err
	}
	if slices.ContainsFunc(*to, func(e enginepage.Endpoint) bool { return e.Name == endpoint.Name }) {
		return Page{}, fmt.Errorf("%s is given twice, and its tokens would count twice", endpoint.Name)
	}
	*to = append(*to, endpoint)
	return Page{endpoint.Name, endpoint.Fetch}, nil
}
