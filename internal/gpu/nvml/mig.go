//go:build linux && cgo

package nvml

import (
	"regexp"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpubooster/internal/gpu"
)

// migProfile finds the GPU instance's profile in a MIG device's name, such as
// "NVIDIA H100 80GB HBM3 MIG 1c.3g.40gb", where 1c is the compute instance's.
var migProfile = regexp.MustCompile(`MIG (?:\d+c\.)?(\S+)`)

// readInstances lists the MIG instances anew, as they can change at any time.
func (d *device) readInstances() []gpu.Instance {
	var instances []gpu.Instance
	listed := func(id int) bool {
		return slices.ContainsFunc(instances, func(in gpu.Instance) bool { return in.ID == id })
	}
	for index := range d.migSlots() {
		handle, ok := ask(d, "nvmlDeviceGetMigDeviceHandleByIndex", func() (nvml.Device, nvml.Return) {
			return d.handle.GetMigDeviceHandleByIndex(index)
		})
		if !ok {
			continue
		}
		// Each compute instance has a handle, and those of one GPU instance
		// share its memory and its counters.
		if id, ok := ask(d, "nvmlDeviceGetGpuInstanceId", handle.GetGpuInstanceId); ok && !listed(id) {
			instances = append(instances, d.readInstance(handle, id))
		}
	}
	for id, s := range d.instances {
		if !listed(id) {
			s.free(d.lib)
			delete(d.instances, id)
		}
	}
	return instances
}

// migSlots returns how many MIG devices there may be: none unless MIG is on.
func (d *device) migSlots() int {
	mode, ok := ask(d, "nvmlDeviceGetMigMode", func() (int, nvml.Return) {
		current, _, ret := d.handle.GetMigMode()
		return current, ret
	})
	if !ok || mode != nvml.DEVICE_MIG_ENABLE {
		return 0
	}
	slots, _ := ask(d, "nvmlDeviceGetMaxMigDeviceCount", d.handle.GetMaxMigDeviceCount)
	return slots
}

func (d *device) readInstance(handle nvml.Device, id int) gpu.Instance {
	in := gpu.Instance{ID: id, Memory: d.memory(handle)}
	if match := migProfile.FindStringSubmatch(text(get(d.lib, "nvmlDeviceGetName", handle.GetName))); match != nil {
		in.Profile = match[1]
	}
	if !d.supportsGPM() {
		return in
	}
	if d.instances[id] == nil {
		d.instances[id] = new(sampler)
	}
	take := func(s nvml.GpmSample) nvml.Return { return s.MigGet(d.handle, id) }
	in.Activity = d.instances[id].sample(d, "nvmlGpmMigSampleGet", take).activity
	return in
}
