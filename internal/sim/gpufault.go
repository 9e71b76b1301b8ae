package sim

import (
	"fmt"
	"slices"
	"time"
)

// GPUFaultKind says how a fault shows in a GPU's readings.
type GPUFaultKind int

// The kinds of GPU fault.
const (
	Straggler       GPUFaultKind = iota // No reading names it.
	ThermalThrottle                     // The GPU is hot, and throttled throughout.
	PowerThrottle                       // The GPU is at its power cap throughout.
	XIDError                            // The driver reports one XID at the start.
	ECCError                            // One uncorrected memory error at the start.
)

// A GPUFault befalls one GPU. To have it kill the engine, add an [Outage].
type GPUFault struct {
	Window
	Host string
	GPU  int
	Kind GPUFaultKind
	// Slowdown, if above 1, is how many times longer the GPU takes for a step.
	// The other GPUs of its replica wait for it.
	Slowdown float64
	// XID is the code of an XIDError.
	XID int
}

const (
	throttleCelsius = 88
	maxSlowdown     = 1000
)

func (f GPUFault) validate(replicas []Replica) error {
	switch {
	case !slices.ContainsFunc(replicas, func(r Replica) bool { return r.Host == f.Host && f.GPU >= 0 && f.GPU < r.Config.TensorParallelSize }):
		return fmt.Errorf("fault of unknown GPU %d on host %q", f.GPU, f.Host)
	case !(f.Slowdown >= 0 && f.Slowdown <= maxSlowdown):
		return fmt.Errorf("slowdown %g must be from 0 to %d", f.Slowdown, maxSlowdown)
	case f.Kind == XIDError && f.XID < 1:
		return fmt.Errorf("XID %d must be at least 1", f.XID)
	}
	return f.Window.validate()
}

// show adds to a reading what the fault has done by now.
func (f GPUFault) show(r *GPUReading, now time.Duration) {
	if now < f.From {
		return
	}
	switch lasted := min(now-f.From, f.For); f.Kind {
	case ThermalThrottle:
		if r.ThermalThrottle += lasted; f.contains(now) {
			r.TemperatureCelsius = throttleCelsius
		}
	case PowerThrottle:
		r.PowerThrottle += lasted
	case XIDError:
		r.XIDs = append(r.XIDs, f.XID)
	case ECCError:
		r.UncorrectedECCErrors++
	case Straggler:
	}
}
