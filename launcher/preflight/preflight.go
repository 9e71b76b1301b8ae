// Package preflight finds in seconds what would stop vLLM minutes into its start.
// What it cannot check, it says, and that does not count as a failure.
package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/gpu"
	"gpubooster/internal/modelspec"
	"gpubooster/launcher/plan"
)

// A Host is the machine that a plan is checked against.
type Host struct {
	// Elsewhere is true for a machine of which only the GPUs are known.
	Elsewhere bool
	GPUs      []GPU
	// GPUErr says why the GPUs are unknown.
	GPUErr error
	// MemoryBytes is what is installed, AvailableBytes what is not in use, and
	// LimitBytes the limit of our container. Each is 0 if it is unknown.
	MemoryBytes, AvailableBytes, LimitBytes int64
}

// ThisHost looks at the machine that we run on.
func ThisHost(ctx context.Context) Host {
	var h Host
	h.GPUs, h.GPUErr = GPUs(ctx)
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if info, err := proc.Meminfo(); err == nil && info.MemTotalBytes != nil && info.MemAvailableBytes != nil {
			h.MemoryBytes, h.AvailableBytes = int64(*info.MemTotalBytes), int64(*info.MemAvailableBytes)
		}
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		h.LimitBytes = int64(min(limit, math.MaxInt64))
	}
	return h
}

// Run checks a plan against a host.
func Run(p *plan.Plan, host Host) Report {
	gpus, ofGPUs := checkGPUs(p, host)
	r := slices.Concat(checkSoftware(p, host), checkConnector(p), checkPorts(p, host), ofGPUs)
	if model := p.Checkpoint; model.Err != nil {
		r = append(r, unreadModel(model.Source, host, model.Err))
	} else {
		r = slices.Concat(r, Report{checkTensorParallel(p.Settings, model.Spec)}, checkContext(p), checkFit(p, gpus))
	}
	if p.LMCache.Mode != config.CacheOff || p.Settings.SecondTier == engine.VLLMOffloading {
		r = append(r, checkHostMemory(p, host))
	}
	for _, warning := range p.Warnings {
		r = append(r, topic("settings").is(Warned, "%s", warning))
	}
	return r
}

// RunAll checks the plans of all replicas. What holds for several is said once.
func RunAll(plans []*plan.Plan, host Host) Report {
	var all Report
	for _, p := range plans {
		for _, c := range Run(p, host) {
			if !slices.Contains(all, c) {
				all = append(all, c)
			}
		}
	}
	return all
}

func checkPorts(p *plan.Plan, host Host) Report {
	if host.Elsewhere {
		return Report{portTopic.is(Unchecked, "the plan is for another host")}
	}
	urls := []string{p.Engine.URL}
	if p.Cache != nil {
		urls = append(urls, p.Cache.URL, p.LMCache.RequestURL)
	}
	var r Report
	for i, url := range urls {
		if slices.Contains(urls[:i], url) {
			r = append(r, portTopic.is(Failed, "%s is planned twice; change --port, or port or http-port under engine.lmcache.server_args", url))
		} else {
			r = append(r, Port(url)...)
		}
	}
	return r
}

// checkGPUs also returns the GPUs that the engine will take or, if there are too
// few, those that there are.
func checkGPUs(p *plan.Plan, host Host) ([]GPU, Report) {
	const t topic = "GPUs"
	need, lower := p.GPUCount(), "lower --tensor-parallel-size"
	if p.Replicas > 1 {
		lower += " or --replicas"
	}
	switch {
	case p.Settings.MayLeaveHost && !host.Elsewhere:
		return nil, Report{t.is(Unchecked, "some of the %d may be on other hosts", need)}
	case p.Chosen.Source != "" && p.Chosen.Count < need && !p.Settings.MayLeaveHost:
		return nil, Report{t.is(Failed, "the plan needs %d, and %s names %d; name more, or %s", need, p.Chosen.Source, p.Chosen.Count, lower)}
	case host.GPUErr != nil:
		return nil, Report{t.is(Unchecked, "%v", host.GPUErr)}
	case len(host.GPUs) == 0:
		return nil, Report{t.is(Failed, "nvidia-smi finds none; in a container, start it with --gpus all")}
	case len(host.GPUs) < need:
		return host.GPUs, Report{t.is(Failed, "the plan needs %d, and the host has %d; %s", need, len(host.GPUs), lower)}
	case host.Elsewhere:
		return host.GPUs[:need], Report{t.is(Passed, "%d x %s, taken to be idle", need, host.GPUs[0].Name)}
	case p.GPUs == nil:
		return nil, Report{t.is(Unchecked, "%s and CUDA_DEVICE_ORDER do not name whole GPUs as nvidia-smi does", cmp.Or(p.Chosen.Source, "the plan"))}
	}
	var gpus []GPU
	var r Report
	for _, entry := range p.GPUs {
		i := slices.IndexFunc(host.GPUs, func(g GPU) bool { return gpu.Selection{entry}.Has(gpu.Identity{Index: g.Index, UUID: g.UUID}) })
		if i < 0 {
			return nil, Report{t.is(Failed, "%s names %s, which is not on this host; nvidia-smi -L lists those that are", p.Chosen.Source, entry)}
		}
		g := host.GPUs[i]
		gpus = append(gpus, g)
		if share := int64(p.MemoryShare() * float64(g.TotalBytes)); g.TotalBytes == 0 {
			r = append(r, t.is(Unchecked, "nvidia-smi does not give the memory of GPU %d", g.Index))
		} else if g.FreeBytes < share && !p.ExtensibleKV {
			r = append(r, t.is(Failed, "GPU %d has %s free, and vLLM wants %s (%g of %s); stop what nvidia-smi lists on it, choose another with CUDA_VISIBLE_DEVICES, or lower --gpu-memory-utilization",
				g.Index, size(g.FreeBytes), size(share), p.MemoryShare(), size(g.TotalBytes)))
		}
	}
	if r == nil {
		r = Report{t.is(Passed, "%d x %s, with enough memory free", need, gpus[0].Name)}
	}
	return gpus, r
}

func unreadModel(source string, host Host, err error) Check {
	const t topic = "model"
	_, missing := os.Stat(source)
	switch isPath := filepath.IsAbs(source) || strings.HasPrefix(source, "."); {
	case isPath && missing != nil && !host.Elsewhere:
		return t.is(Failed, "%s: %v; give a model's folder, or its name on the Hugging Face Hub", source, errors.Unwrap(missing))
	case errors.Is(err, modelspec.ErrNotLocal):
		return t.is(Unchecked, "%v, so its split over GPUs and its fit are unknown", err)
	default:
		return t.is(Unchecked, "its split over GPUs and its fit are unknown: %v", err)
	}
}

func checkHostMemory(p *plan.Plan, host Host) Check {
	const t topic = "host memory"
	tier, flag, copies, each := "LMCache", "--lmcache-cpu-size", p.GPUCount(), p.LMCache.RankBytes
	if p.LMCache.Mode == config.CacheOff {
		tier, flag, copies, each = string(engine.VLLMOffloading), "--kv-offloading-size", p.Replicas*p.Settings.Data, p.Settings.CPUTierBytes
	}
	total := int64(copies) * each
	sum := func(status Status, format string, args ...any) Check {
		return t.is(status, "%s takes %d x %s = %s%s", tier, copies, size(each), size(total), fmt.Sprintf(format, args...))
	}
	limit, whose := host.MemoryBytes, "the host has"
	if host.LimitBytes > 0 && host.LimitBytes < limit {
		limit, whose = host.LimitBytes, "the container's limit is"
	}
	// With latent attention, newer releases keep one copy for all ranks of a split.
	mayShare := p.Checkpoint.Spec.LatentDim > 0 && p.LMCache.Mode == config.CacheInProcess
	switch {
	case limit == 0 || each == 0 || p.Settings.MayLeaveHost:
		return sum(Unchecked, ", and the memory that it has for that is unknown")
	case total >= limit && mayShare && total/int64(p.Settings.Tensor) < limit:
		return sum(Warned, " unless it keeps this model's cache on the first rank only, and %s %s; lower --lmcache-cpu-size if the start is killed", whose, size(limit))
	case total >= limit:
		return sum(Failed, ", and %s %s; set %s well below %s", whose, size(limit), flag, size(limit/int64(copies)))
	case total > host.AvailableBytes:
		return sum(Warned, ", and only %s is available now", size(host.AvailableBytes))
	default:
		return sum(Passed, ", and %s %s", whose, size(limit))
	}
}
