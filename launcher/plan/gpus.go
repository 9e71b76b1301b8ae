package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/engine"
	"gpubooster/internal/gpu"
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// A GPUList is the user's own choice of the GPUs that may be taken.
type GPUList struct {
	// Source names the flag or variable, or is empty if the user has not chosen.
	Source string
	Count  int
}

// GPUCount returns how many GPUs all replicas take together.
func (p *Plan) GPUCount() int { return p.Replicas * p.Settings.GPUCount() }

// chooseGPUs finds the GPUs that vLLM will take: the first of those that it may.
// Each further replica is confined to the next ones.
func (p *Plan) chooseGPUs(args *engine.Flags, env *environment) {
	// CUDA would count from the fastest GPU, and NVML counts by bus.
	countsByBus := env.offer("CUDA_DEVICE_ORDER", "PCI_BUS_ID") == "PCI_BUS_ID"

	visible, isLimited := env.lookup(visibleVariable)
	var allowed []string
	if isLimited {
		env.set(visibleVariable, visible)
		allowed = deviceList(visible)
		p.Chosen = GPUList{visibleVariable, len(allowed)}
	} else {
		for i := range p.GPUCount() {
			allowed = append(allowed, strconv.Itoa(i))
		}
	}
	ids := p.Settings.DeviceIDs
	if ids != nil {
		p.Chosen = GPUList{"--device-ids", len(ids)}
		allowed = resolveDeviceIDs(ids, deviceList(visible))
	}
	if len(allowed) < p.GPUCount() || p.Settings.MayLeaveHost {
		return
	}

	from, to := p.Replica*p.Settings.GPUCount(), (p.Replica+1)*p.Settings.GPUCount()
	if p.Replicas > 1 && ids != nil {
		args.Override(engine.NewFlag("device-ids", strings.Join(ids[from:to], ",")))
	} else if p.Replicas > 1 {
		env.set(visibleVariable, strings.Join(allowed[from:to], ","))
	}
	// A MIG instance, or the start of a UUID, is left to CUDA.
	own, err := gpu.ParseSelection(strings.Join(allowed[from:to], ","))
	if err == nil && len(own) > 0 && (countsByBus || strings.HasPrefix(own[0], "GPU-")) {
		p.GPUs = own
	}
}

// deviceList splits CUDA_VISIBLE_DEVICES. CUDA sees nothing from a negative index on.
func deviceList(text string) []string {
	entries := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
	end := slices.IndexFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, "-") })
	if end < 0 {
		return entries
	}
	return entries[:end]
}

// resolveDeviceIDs follows vLLM, to which an index counts within the visible GPUs if
// those are limited. An index past their end names no GPU.
func resolveDeviceIDs(ids, visible []string) []string {
	if len(visible) == 0 {
		return ids
	}
	resolved := slices.Clone(ids)
	for i, id := range ids {
		if index, err := strconv.Atoi(id); err == nil && index >= 0 && index < len(visible) {
			resolved[i] = visible[index]
		} else if err == nil {
			resolved[i] = ""
		}
	}
	return slices.DeleteFunc(resolved, func(entry string) bool { return entry == "" })
}

// MemoryShare returns the share of each GPU's memory that vLLM may use.
func (p *Plan) MemoryShare() float64 {
	if p.ExtensibleKV {
		return cmp.Or(p.Settings.MemoryShare, 1)
	}
	return cmp.Or(p.Settings.MemoryShare, engine.DefaultMemoryShare)
}
