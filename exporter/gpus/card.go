package gpus

import (
	"strconv"
	"time"

	"gpubooster/exporter/metric"
	"gpubooster/internal/gpu"
)

// A State is what the last poll found of one GPU.
type State struct {
	// Identity holds only the index if the GPU has never answered.
	gpu.Identity
	Up bool
	// At is the time of the last poll that the GPU answered.
	At time.Time
	// Joules is the energy used up to At. It never falls, even when the driver
	// is reloaded. HasEnergy says that the last poll measured it.
	Joules    float64
	HasEnergy bool
}

// A card is the record of one GPU. It outlives connections to the driver.
type card struct {
	State
	reading   gpu.Reading
	processes []gpu.Process
	xids      *xidLog
	// driverJoules is the driver's last energy count, and earlierJoules the sum
	// of the counts that reloads have wiped.
	driverJoules, earlierJoules float64
	// reported says that the log already has this GPU as down.
	reported bool
	// explained says that the log already has why MIG leaves readings out.
	explained bool
	// samples is replaced and never changed, so that scrapes can share it.
	samples []*sample
}

func (c *card) identify(id gpu.Identity) {
	if id.Index != c.Index {
		c.samples = nil // Their labels are out of date.
	}
	c.Identity = id
}

func (c *card) record(now time.Time, r gpu.Reading, processes []gpu.Process) {
	c.Up, c.At = true, now
	var joules float64
	if joules, c.HasEnergy = r.EnergyJoules.Get(); c.HasEnergy {
		if joules < c.driverJoules {
			c.earlierJoules += c.driverJoules
		}
		c.driverJoules, c.Joules = joules, c.earlierJoules+joules
		r.EnergyJoules = gpu.Known(c.Joules)
	}
	if r.WatchesXIDs {
		c.xids.watch()
	}
	c.reading, c.processes = r, processes
	c.render(now)
}

func (c *card) markDown(now time.Time) {
	c.Up, c.HasEnergy = false, false
	c.reading, c.processes = gpu.Reading{}, nil
	c.render(now)
}

func (c *card) render(now time.Time) {
	p := &page{index: strconv.Itoa(c.Index), uuid: c.UUID, previous: c.samples, samples: make([]*sample, 0, len(c.samples))}
	p.add(up, gpu.Known(metric.Bool(c.Up)))
	if c.UUID != "" {
		p.add(info, gpu.Known(1), c.Name, c.DriverVersion, c.PCIBusID)
	}
	p.add(timestamp, unixSeconds(c.At))
	c.xids.render(p, now)
	p.addReading(&c.reading)
	for _, process := range c.processes {
		p.add(processMemory, gpu.Known(process.MemoryBytes), strconv.Itoa(process.PID))
	}
	c.samples = p.samples
}

func (p *page) addReading(r *gpu.Reading) {
	p.add(utilization, r.Utilization)
	p.add(memoryBusy, r.MemoryBusy)
	p.add(memoryUsed, r.Memory.UsedBytes)
	p.add(memoryReserved, r.Memory.ReservedBytes)
	p.add(memoryTotal, r.Memory.TotalBytes)
	p.add(power, r.PowerWatts)
	p.add(powerLimit, r.PowerLimitWatts)
	p.add(energy, r.EnergyJoules)
	p.add(temperature, r.TemperatureCelsius)
	p.add(memoryTemperature, r.MemoryTemperatureCelsius)
	p.add(smClock, r.SMClockHertz)
	p.add(smClockMax, r.MaxSMClockHertz)
	p.add(memoryClock, r.MemoryClockHertz)
	p.add(throttled, r.ThrottledSeconds.PowerCap, "power_cap")
	p.add(throttled, r.ThrottledSeconds.SyncBoost, "sync_boost")
	p.add(throttled, r.ThrottledSeconds.SWThermal, "sw_thermal")
	p.add(throttled, r.ThrottledSeconds.HWThermal, "hw_thermal")
	p.add(throttled, r.ThrottledSeconds.PowerBrake, "power_brake")
	p.addECC(eccErrors, r.ECCErrors)
	p.addECC(remappedRows, r.RemappedRows)
	p.add(remapPending, r.RemapPending)
	p.add(remapFailed, r.RemapFailed)
	p.add(recoveryAction, r.RecoveryAction)
	p.add(pcieReplays, r.PCIeReplays)
	p.addTraffic(nvlinkBytes, r.NVLinkBytes)
	p.add(nvlinkErrors, r.NVLinkErrors.Replay, "replay")
	p.add(nvlinkErrors, r.NVLinkErrors.Recovery, "recovery")
	p.add(nvlinkErrors, r.NVLinkErrors.CRC, "crc")
	p.add(nvlinkErrors, r.NVLinkErrors.Receive, "receive")
	p.add(nvlinkErrors, r.NVLinkErrors.Symbol, "symbol")
	p.addTraffic(pcieRate, r.PCIeBytesPerSecond)
	p.addActivity(activity, r.Activity)
	for _, in := range r.Instances {
		id := strconv.Itoa(in.ID)
		p.add(migMemoryUsed, in.Memory.UsedBytes, id, in.Profile)
		p.add(migMemoryTotal, in.Memory.TotalBytes, id, in.Profile)
		p.addActivity(migActivity, in.Activity, id, in.Profile)
	}
}

func (p *page) addECC(def *metric.Def, e gpu.ECC) {
	p.add(def, e.Corrected, "corrected")
	p.add(def, e.Uncorrected, "uncorrected")
}

func (p *page) addTraffic(def *metric.Def, t gpu.Traffic) {
	p.add(def, t.Transmit, "transmit")
	p.add(def, t.Receive, "receive")
}

func (p *page) addActivity(defs activityDefs, a gpu.Activity, labelValues ...string) {
	p.add(defs.sm, a.SM, labelValues...)
	p.add(defs.occupancy, a.Occupancy, labelValues...)
	p.add(defs.tensor, a.Tensor, labelValues...)
	p.add(defs.dram, a.DRAM, labelValues...)
}

func unixSeconds(t time.Time) gpu.Value {
	if t.IsZero() {
		return gpu.Value{}
	}
	return gpu.Known(float64(t.UnixMilli()) / 1e3)
}
