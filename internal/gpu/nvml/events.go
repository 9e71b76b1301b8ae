//go:build linux && cgo

package nvml

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpubooster/internal/gpu"
)

// maxEvents bounds one visit to a GPU's events, so that a storm of them cannot
// starve the other GPUs. The rest wait for the next visit.
const maxEvents = 1024

// watchXIDs subscribes to the GPU's errors. Each GPU has an event set to
// itself, since one lost GPU can make a whole set fail.
func (d *device) watchXIDs() {
	if !d.lib.has("nvmlEventSetWait_v2") {
		return
	}
	set, ret := get(d.lib, "nvmlEventSetCreate", d.api.EventSetCreate)
	if ret != nvml.SUCCESS {
		return
	}
	ret = d.lib.call("nvmlDeviceRegisterEvents", func() nvml.Return {
		return d.handle.RegisterEvents(nvml.EventTypeXidCriticalError, set)
	})
	if ret != nvml.SUCCESS {
		d.lib.release("nvmlEventSetFree", set.Free)
		return
	}
	d.events = set
}

func (d *device) appendXIDs(xids []gpu.XID) []gpu.XID {
	if d.events == nil {
		return xids
	}
	for range maxEvents {
		event, ret := get(d.lib, "nvmlEventSetWait_v2", func() (nvml.EventData, nvml.Return) { return d.events.Wait(0) })
		if ret != nvml.SUCCESS {
			break
		}
		if event.EventType == nvml.EventTypeXidCriticalError {
			xids = append(xids, gpu.XID{UUID: d.id.UUID, Code: int(event.EventData)})
		}
	}
	return xids
}
