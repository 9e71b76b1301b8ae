package gpu

// A Value is a number that may be absent. The zero value is absent.
type Value struct {
	number float64
	known  bool
}

// Known returns a Value that is present.
func Known(number float64) Value { return Value{number, true} }

// Get returns the number, and whether there is one.
func (v Value) Get() (float64, bool) { return v.number, v.known }

// A Reading is the state of one GPU. Ratios run from 0 to 1. Totals count from
// when the driver was loaded. An implementation sets only what it knows.
type Reading struct {
	// Utilization is the share of recent time in which any kernel ran, and
	// MemoryBusy the share in which memory was read or written.
	Utilization, MemoryBusy Value
	Memory                  Memory
	Activity                Activity

	PowerWatts, PowerLimitWatts, EnergyJoules    Value
	TemperatureCelsius, MemoryTemperatureCelsius Value
	SMClockHertz, MaxSMClockHertz                Value
	MemoryClockHertz                             Value
	ThrottledSeconds                             Throttling

	ECCErrors    ECC
	RemappedRows ECC
	// RemapPending and RemapFailed are 0 or 1.
	RemapPending, RemapFailed Value
	// RecoveryAction is the driver's code for what the GPU needs; 0 is nothing.
	RecoveryAction Value
	// WatchesXIDs says that the Driver, an XIDSource, would report this GPU's
	// errors, so that having seen none means that there were none.
	WatchesXIDs bool

	PCIeBytesPerSecond Traffic
	PCIeReplays        Value
	// NVLinkBytes and NVLinkErrors are totals over all links.
	NVLinkBytes  Traffic
	NVLinkErrors LinkErrors

	// Instances holds the MIG instances, if the GPU is partitioned.
	Instances []Instance
}

// Memory is the use of device memory. Used leaves out what the driver reserves.
type Memory struct{ UsedBytes, ReservedBytes, TotalBytes Value }

// Activity holds ratios averaged over the time since the previous Reading.
type Activity struct{ SM, Occupancy, Tensor, DRAM Value }

// Throttling holds a total for each reason to hold the clocks down. The reasons
// can overlap.
type Throttling struct{ PowerCap, SyncBoost, SWThermal, HWThermal, PowerBrake Value }

// ECC holds a total for each kind of memory error.
type ECC struct{ Corrected, Uncorrected Value }

// Traffic holds a figure for each direction, as the GPU sees it.
type Traffic struct{ Transmit, Receive Value }

// LinkErrors holds a total for each kind of NVLink error. Links up to Hopper
// count the first three kinds, and later ones Recovery, Receive and Symbol.
type LinkErrors struct{ Replay, Recovery, CRC, Receive, Symbol Value }

// An Instance is one MIG partition of a GPU: a GPU instance, in NVIDIA's terms.
type Instance struct {
	ID int
	// Profile is a name such as "3g.40gb", or empty if unknown.
	Profile  string
	Memory   Memory
	Activity Activity
}
