package sim

import (
	"sync/atomic"

	"gpubooster/internal/gpu"
)

// A Driver shows the readings of one simulated host as NVML would. It
// implements [gpu.Driver] and [gpu.XIDSource].
type Driver struct {
	readings atomic.Pointer[[]GPUReading]
	// reported holds the readings whose XIDs have been handed out.
	reported atomic.Pointer[[]GPUReading]
}

// Set gives the driver its next readings. The number of GPUs must not change,
// and the first call must come before Open.
func (d *Driver) Set(readings []GPUReading) { d.readings.Store(&readings) }

// Open is a [gpu.Open].
func (d *Driver) Open() (gpu.Driver, error) { return d, nil }

// Count implements [gpu.Driver].
func (d *Driver) Count() int { return len(*d.readings.Load()) }

// Device implements [gpu.Driver].
func (d *Driver) Device(index int) (gpu.Device, error) { return device{d, index}, nil }

// XIDs implements [gpu.XIDSource].
func (d *Driver) XIDs() (fresh []gpu.XID) {
	now := d.readings.Load()
	before := d.reported.Swap(now)
	for i, r := range *now {
		codes := r.XIDs
		if before != nil {
			codes = codes[min(len((*before)[i].XIDs), len(codes)):]
		}
		for _, code := range codes {
			fresh = append(fresh, gpu.XID{UUID: r.UUID, Code: code})
		}
	}
	return fresh
}

// Close implements [gpu.Driver].
func (*Driver) Close() {}

type device struct {
	driver *Driver
	index  int
}

func (d device) reading() GPUReading { return (*d.driver.readings.Load())[d.index] }

func (d device) Identity() gpu.Identity {
	r := d.reading()
	return gpu.Identity{Index: r.Index, UUID: r.UUID, Name: r.Model}
}

func (d device) Read() (gpu.Reading, error) {
	r := d.reading()
	return gpu.Reading{
		Utilization: gpu.Known(r.Busy),
		Memory: gpu.Memory{
			UsedBytes:     gpu.Known(float64(r.MemoryUsedBytes)),
			ReservedBytes: gpu.Known(float64(r.MemoryReservedBytes)),
			TotalBytes:    gpu.Known(float64(r.MemoryUsedBytes + r.MemoryFreeBytes + r.MemoryReservedBytes)),
		},
		PowerWatts:         gpu.Known(r.PowerWatts),
		EnergyJoules:       gpu.Known(r.EnergyJoules),
		TemperatureCelsius: gpu.Known(r.TemperatureCelsius),
		ThrottledSeconds:   gpu.Throttling{SWThermal: gpu.Known(r.ThermalThrottle.Seconds()), PowerCap: gpu.Known(r.PowerThrottle.Seconds())},
		ECCErrors:          gpu.ECC{Uncorrected: gpu.Known(float64(r.UncorrectedECCErrors))},
		WatchesXIDs:        true,
	}, nil
}
