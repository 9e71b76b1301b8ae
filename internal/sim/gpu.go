package sim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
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

	// The rest are totals since the start.
	ThermalThrottle, PowerThrottle time.Duration
	UncorrectedECCErrors           int
	XIDs                           []int // Oldest first.
}

const (
	gpuModel       = "Simulated H100 80GB"
	idleWatts      = 90
	busyWatts      = 250 // On top of idle, while a step runs.
	computeWatts   = 360 // On top of busy, while the step does arithmetic.
	ambientCelsius = 28
	celsiusPerWatt = 0.065
)

// gpuActivity is how much a host's engines have worked up to some moment.
type gpuActivity struct {
	at, busy       time.Duration
	computeSeconds float64
}

// A gpuMeter turns the activity of one host into readings.
type gpuMeter struct {
	gpus   []meteredGPU
	skew   float64
	faults []GPUFault
	// booked is the activity that has been shared out, and last that of the last reading.
	booked, last gpuActivity
}

type meteredGPU struct {
	uuid           string
	busy, lastBusy time.Duration
	joules         float64
}

func newGPUMeter(r Replica, faults []GPUFault) *gpuMeter {
	m := &gpuMeter{skew: r.Skew, faults: slices.DeleteFunc(slices.Clone(faults), func(f GPUFault) bool { return f.Host != r.Host })}
	slices.SortStableFunc(m.faults, func(a, b GPUFault) int { return cmp.Compare(a.From, b.From) })
	for i := range r.Config.TensorParallelSize {
		h := sha256.Sum256(fmt.Appendf(nil, "%s/%d", r.Host, i))
		m.gpus = append(m.gpus, meteredGPU{uuid: fmt.Sprintf("GPU-%x-%x-%x-%x-%x", h[:4], h[4:6], h[6:8], h[8:10], h[10:16])})
	}
	return m
}

// slowdowns returns how many times longer than usual each GPU takes at t.
func (m *gpuMeter) slowdowns(t time.Duration) []float64 {
	factors := slices.Repeat([]float64{1}, len(m.gpus))
	for _, f := range m.faults {
		if f.contains(t) {
			factors[f.GPU] = max(factors[f.GPU], f.Slowdown)
		}
	}
	return factors
}

// book shares out the busy time since its last call, in which no fault began or
// ended. Tensor parallel ranks move in lockstep, so all wait for the slowest.
func (m *gpuMeter) book(at, busy time.Duration) {
	factors := m.slowdowns(m.booked.at)
	for i, factor := range factors {
		share := factor / slices.Max(factors) * (1 - m.skew*float64(i)/float64(max(len(factors)-1, 1)))
		m.gpus[i].busy += time.Duration(share * float64(busy-m.booked.busy))
	}
	m.booked = gpuActivity{at: at, busy: busy}
}

func (m *gpuMeter) read(now gpuActivity, usedBytes uint64) []GPUReading {
	m.book(now.at, now.busy)
	elapsed := (now.at - m.last.at).Seconds()
	readings := make([]GPUReading, len(m.gpus))
	for i := range m.gpus {
		g := &m.gpus[i]
		var busy, compute float64
		if elapsed > 0 {
			busy = (g.busy - g.lastBusy).Seconds() / elapsed
			// Arithmetic is booked when its step starts, so it can run ahead.
			compute = min(busy, (now.computeSeconds-m.last.computeSeconds)/elapsed)
		}
		watts := idleWatts + busy*busyWatts + compute*computeWatts
		g.joules, g.lastBusy = g.joules+watts*elapsed, g.busy
		readings[i] = GPUReading{
			Index:               i,
			UUID:                g.uuid,
			Model:               gpuModel,
			Busy:                busy,
			MemoryUsedBytes:     usedBytes,
			MemoryFreeBytes:     gpuMemoryBytes - gpuReservedBytes - usedBytes,
			MemoryReservedBytes: gpuReservedBytes,
			PowerWatts:          watts,
			EnergyJoules:        g.joules,
			TemperatureCelsius:  ambientCelsius + watts*celsiusPerWatt,
		}
	}
	for _, f := range m.faults {
		f.show(&readings[f.GPU], now.at)
	}
	m.last = now
	return readings
}
