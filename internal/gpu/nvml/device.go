//go:build linux && cgo

package nvml

import (
	"cmp"
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpubooster/internal/gpu"
)

// notAvailable is NVML_VALUE_NOT_AVAILABLE in 64 bits.
const notAvailable = math.MaxUint64

// A unit converts from one of NVML's units to a base unit.
type unit struct{ times, per float64 }

var (
	one     = unit{1, 1}
	nano    = unit{1, 1e9}
	milli   = unit{1, 1e3}
	percent = unit{1, 100}
	mega    = unit{1e6, 1}
	kibi    = unit{1 << 10, 1}
	mebi    = unit{1 << 20, 1}
)

func (u unit) of(number float64) gpu.Value { return gpu.Known(number * u.times / u.per) }

type device struct {
	lib    *library
	api    nvml.Interface
	handle nvml.Device
	id     gpu.Identity
	events nvml.EventSet // nil if XIDs cannot be watched

	fields     []nvml.FieldValue // kept between reads only to save garbage
	linkErrors [][len(linkFields)]float64
	sampler    sampler
	instances  map[int]*sampler // by GPU instance ID

	// lost is the first answer in this Read to say that the GPU is out of
	// reach, and refused the first failure other than "unsupported".
	lost, refused error
}

func (d *device) Identity() gpu.Identity { return d.id }

func (d *device) Read() (gpu.Reading, error) {
	d.lost, d.refused = nil, nil
	r := gpu.Reading{WatchesXIDs: d.events != nil}
	if !d.readVitals(&r) && d.refused != nil {
		return gpu.Reading{}, cmp.Or(d.lost, d.refused)
	}
	r.PowerLimitWatts = number(d, "nvmlDeviceGetEnforcedPowerLimit", milli, d.handle.GetEnforcedPowerLimit)
	r.EnergyJoules = number(d, "nvmlDeviceGetTotalEnergyConsumption", milli, d.handle.GetTotalEnergyConsumption)
	r.SMClockHertz = d.clock("nvmlDeviceGetClockInfo", d.handle.GetClockInfo, nvml.CLOCK_SM)
	r.MemoryClockHertz = d.clock("nvmlDeviceGetClockInfo", d.handle.GetClockInfo, nvml.CLOCK_MEM)
	r.MaxSMClockHertz = d.clock("nvmlDeviceGetMaxClockInfo", d.handle.GetMaxClockInfo, nvml.CLOCK_SM)
	d.readRemappedRows(&r)
	d.readFields(&r)
	d.readActivity(&r)
	r.Instances = d.readInstances()
	if d.lost != nil {
		return gpu.Reading{}, d.lost
	}
	return r, nil
}

// readVitals reads what every working GPU has some of, and reports whether it
// got any. That tells a GPU that fails with vague errors from a modest one.
func (d *device) readVitals(r *gpu.Reading) bool {
	if u, ok := ask(d, "nvmlDeviceGetUtilizationRates", d.handle.GetUtilizationRates); ok {
		r.Utilization, r.MemoryBusy = percent.of(float64(u.Gpu)), percent.of(float64(u.Memory))
	}
	r.Memory = d.memory(d.handle)
	r.PowerWatts = number(d, "nvmlDeviceGetPowerUsage", milli, d.handle.GetPowerUsage)
	r.TemperatureCelsius = d.temperature()
	return cmp.Or(r.Utilization, r.Memory.TotalBytes, r.PowerWatts, r.TemperatureCelsius) != gpu.Value{}
}

// memory reads the GPU's own handle, or that of a MIG instance.
func (d *device) memory(handle nvml.Device) gpu.Memory {
	if m, ok := ask(d, "nvmlDeviceGetMemoryInfo_v2", handle.GetMemoryInfo_v2); ok {
		// nvml.h says both that Used includes Reserved and that it does not.
		used := min(m.Used, m.Total-m.Reserved-m.Free)
		return gpu.Memory{
			UsedBytes:     gpu.Known(float64(used)),
			ReservedBytes: gpu.Known(float64(m.Reserved)),
			TotalBytes:    gpu.Known(float64(m.Total)),
		}
	}
	// The first version cannot tell used from reserved, so only its total counts.
	if m, ok := ask(d, "nvmlDeviceGetMemoryInfo", handle.GetMemoryInfo); ok {
		return gpu.Memory{TotalBytes: gpu.Known(float64(m.Total))}
	}
	return gpu.Memory{}
}

func (d *device) temperature() gpu.Value {
	if t, ok := ask(d, "nvmlDeviceGetTemperatureV", d.handle.GetTemperatureV().V1); ok {
		return gpu.Known(float64(t.Temperature))
	}
	return number(d, "nvmlDeviceGetTemperature", one, func() (uint32, nvml.Return) {
		return d.handle.GetTemperature(nvml.TEMPERATURE_GPU)
	})
}

func (d *device) clock(symbol string, f func(nvml.ClockType) (uint32, nvml.Return), clock nvml.ClockType) gpu.Value {
	return number(d, symbol, mega, func() (uint32, nvml.Return) { return f(clock) })
}

func (d *device) readRemappedRows(r *gpu.Reading) {
	flag := func(set bool) gpu.Value {
		if set {
			return gpu.Known(1)
		}
		return gpu.Known(0)
	}
	d.do("nvmlDeviceGetRemappedRows", func() nvml.Return {
		corrected, uncorrected, pending, failed, ret := d.handle.GetRemappedRows()
		if ret == nvml.SUCCESS {
			r.RemappedRows = gpu.ECC{Corrected: gpu.Known(float64(corrected)), Uncorrected: gpu.Known(float64(uncorrected))}
			r.RemapPending, r.RemapFailed = flag(pending), flag(failed)
		}
		return ret
	})
}

func (d *device) Processes() []gpu.Process {
	infos, ok := ask(d, "nvmlDeviceGetComputeRunningProcesses_v3", d.handle.GetComputeRunningProcesses)
	if !ok {
		return nil
	}
	var processes []gpu.Process
	for _, info := range infos {
		if info.UsedGpuMemory == notAvailable {
			continue
		}
		// A process is listed once for each MIG instance that it uses.
		i := slices.IndexFunc(processes, func(p gpu.Process) bool { return p.PID == int(info.Pid) })
		if i < 0 {
			i, processes = len(processes), append(processes, gpu.Process{PID: int(info.Pid)})
		}
		processes[i].MemoryBytes += float64(info.UsedGpuMemory)
	}
	return processes
}

func (d *device) close() {
	if d.events != nil {
		d.lib.release("nvmlEventSetFree", d.events.Free)
	}
	d.sampler.free(d.lib)
	for _, s := range d.instances {
		s.free(d.lib)
	}
}

// do makes a call and reports whether it worked. A lost GPU is asked no more.
func (d *device) do(symbol string, f func() nvml.Return) bool {
	return d.lost == nil && d.succeeded(d.lib.call(symbol, f))
}

// succeeded judges an answer, and notes what it says about the GPU.
func (d *device) succeeded(ret nvml.Return) bool {
	switch ret {
	case nvml.SUCCESS:
		return true
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_FUNCTION_NOT_FOUND:
		return false
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND, nvml.ERROR_RESET_REQUIRED,
		nvml.ERROR_UNINITIALIZED, nvml.ERROR_DRIVER_NOT_LOADED, nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		d.lost = cmp.Or(d.lost, failure(ret))
		fallthrough
	default:
		d.refused = cmp.Or(d.refused, failure(ret))
		return false
	}
}

// ask is device.do for a function with one result.
func ask[T any](d *device, symbol string, f func() (T, nvml.Return)) (result T, ok bool) {
	ok = d.do(symbol, func() (ret nvml.Return) {
		result, ret = f()
		return ret
	})
	return result, ok
}

func number[T uint32 | uint64](d *device, symbol string, u unit, f func() (T, nvml.Return)) gpu.Value {
	if n, ok := ask(d, symbol, f); ok {
		return u.of(float64(n))
	}
	return gpu.Value{}
}
