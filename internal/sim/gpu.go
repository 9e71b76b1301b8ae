package sim

import (
	"crypto/sha256"
	"fmt"
	"time"
)

// GPUReading is the state of one simulated GPU. Busy and PowerWatts are means
// over the time since the previous reading.
type GPUReading struct {
	Index int
	UUID  string
	Model string
	// Busy is the share of time in which a step ran, from 0 to 1. Like a real
	// GPU's utilization it nears 1 long before the GPU is full.
	Busy                float64
	MemoryUsedBytes     uint64
	MemoryFreeBytes     uint64
	MemoryReservedBytes uint64
	PowerWatts          float64
	EnergyJoules        float64 // Since the start; an engine restart does not reset it.
	TemperatureCelsius  float64
}

const (
	gpuModel       = "Simulated H100 80GB"
	idleWatts      = 90
	busyWatts      = 250 // On top of idle, while a step runs.
	computeWatts   = 360 // On top of busy, while the step does arithmetic.
	ambientCelsius = 28
	celsiusPerWatt = 0.065
)

// gpuActivity is how much a host's GPUs have worked up to some moment. Tensor
// parallel ranks move in lockstep, so it is the same for each.
type gpuActivity struct {
	at, busy       time.Duration
	computeSeconds float64
}

// A gpuMeter turns the activity of one host into readings.
type gpuMeter struct {
	uuids  []string
	last   gpuActivity
	joules float64
}

func newGPUMeter(host string, gpus int) *gpuMeter {
	m := &gpuMeter{}
	for i := range gpus {
		h := sha256.Sum256(fmt.Appendf(nil, "%s/%d", host, i))
		m.uuids = append(m.uuids, fmt.Sprintf("GPU-%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16]))
	}
	return m
}

func (m *gpuMeter) read(now gpuActivity, usedBytes uint64) []GPUReading {
	var busy, compute float64
	elapsed := (now.at - m.last.at).Seconds()
	if elapsed > 0 {
		busy = (now.busy - m.last.busy).Seconds() / elapsed
		// Arithmetic is booked when its step starts, so it can run ahead.
		compute = min(busy, (now.computeSeconds-m.last.computeSeconds)/elapsed)
	}
	watts := idleWatts + busy*busyWatts + compute*computeWatts
	m.joules += watts * elapsed
	m.last = now

	readings := make([]GPUReading, len(m.uuids))
	for i, uuid := range m.uuids {
		readings[i] = GPUReading{
			Index:               i,
			UUID:                uuid,
			Model:               gpuModel,
			Busy:                busy,
			MemoryUsedBytes:     usedBytes,
			MemoryFreeBytes:     gpuMemoryBytes - gpuReservedBytes - usedBytes,
			MemoryReservedBytes: gpuReservedBytes,
			PowerWatts:          watts,
			EnergyJoules:        m.joules,
			TemperatureCelsius:  ambientCelsius + watts*celsiusPerWatt,
		}
	}
	return readings
}
