//go:build linux && cgo

package nvml

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpubooster/internal/gpu"
)

// Supported says whether this build can load the library.
const Supported = true

// TracedOpener is Opener with a function that is told of every call, from
// several goroutines at once.
func TracedOpener(libraryPath string, trace func(Call)) gpu.Open {
	libraryPath = cmp.Or(libraryPath, DefaultLibrary)
	api := nvml.New(nvml.WithLibraryPath(libraryPath))
	var lib *library
	return func() (_ gpu.Driver, err error) {
		if lib == nil {
			if lib, err = load(libraryPath, trace); err != nil {
				return nil, err
			}
		}
		return open(lib, api)
	}
}

type driver struct {
	lib     *library
	api     nvml.Interface
	count   int
	version string

	mu      sync.Mutex
	devices []*device // only ever appended to
}

func open(lib *library, api nvml.Interface) (gpu.Driver, error) {
	if err := failure(lib.call("nvmlInit_v2", api.Init)); err != nil {
		return nil, fmt.Errorf("cannot start NVML: %w", err)
	}
	d := &driver{lib: lib, api: api}
	var ret nvml.Return
	if d.count, ret = get(lib, "nvmlDeviceGetCount_v2", api.DeviceGetCount); ret != nvml.SUCCESS {
		d.Close()
		return nil, fmt.Errorf("cannot count GPUs: %w", failure(ret))
	}
	d.version = text(get(lib, "nvmlSystemGetDriverVersion", api.SystemGetDriverVersion))
	return d, nil
}

func (d *driver) Count() int { return d.count }

func (d *driver) Device(index int) (gpu.Device, error) {
	handle, ret := get(d.lib, "nvmlDeviceGetHandleByIndex_v2", func() (nvml.Device, nvml.Return) {
		return d.api.DeviceGetHandleByIndex(index)
	})
	if ret != nvml.SUCCESS {
		return nil, failure(ret)
	}
	uuid, ret := get(d.lib, "nvmlDeviceGetUUID", handle.GetUUID)
	if ret != nvml.SUCCESS {
		return nil, failure(ret)
	}
	dev := &device{lib: d.lib, api: d.api, handle: handle, instances: map[int]*sampler{}, id: gpu.Identity{
		Index:         index,
		UUID:          text(uuid, ret),
		Name:          text(get(d.lib, "nvmlDeviceGetName", handle.GetName)),
		DriverVersion: d.version,
		PCIBusID:      busID(get(d.lib, "nvmlDeviceGetPciInfo_v3", handle.GetPciInfo)),
	}}
	dev.watchXIDs()

	d.mu.Lock()
	defer d.mu.Unlock()
	d.devices = append(d.devices, dev)
	return dev, nil
}

func (d *driver) attached() []*device {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.devices
}

func (d *driver) XIDs() []gpu.XID {
	var xids []gpu.XID
	for _, dev := range d.attached() {
		xids = dev.appendXIDs(xids)
	}
	return xids
}

func (d *driver) Close() {
	for _, dev := range d.attached() {
		dev.close()
	}
	d.lib.release("nvmlShutdown", d.api.Shutdown)
}

// text makes a string from the library fit for a label.
func text(s string, ret nvml.Return) string {
	if ret != nvml.SUCCESS {
		return ""
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

func busID(pci nvml.PciInfo, ret nvml.Return) string {
	var id []byte
	for _, c := range pci.BusId {
		if c == 0 {
			break
		}
		id = append(id, byte(c))
	}
	return text(string(id), ret)
}
