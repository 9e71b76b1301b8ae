// Package gpu is the device interface that NVML and the simulator implement.
//
// Any call may block for good, as calls into a failing driver do. Guarding
// against that is the caller's job.
package gpu

// Open connects to a driver. It is called again after it fails, and after the
// Driver that it returned is closed.
type Open func() (Driver, error)

// A Driver gives access to the GPUs of one host.
type Driver interface {
	// Count returns how many GPUs there are, failed ones included.
	Count() int
	// Device attaches to the GPU with an index below Count. Calls for different
	// indexes may run at the same time, so that one GPU holds up no other.
	Device(index int) (Device, error)
	// Close releases the driver and its devices. No call may be in flight.
	Close()
}

// A Device is one physical GPU. It takes one call at a time.
type Device interface {
	// Identity returns what was learnt on attaching, and never blocks.
	Identity() Identity
	// Read returns the present state. An error means that the GPU as a whole is
	// out of reach; a reading that it does not support is merely absent.
	Read() (Reading, error)
}

// An XIDSource is a Driver that reports XID errors. They do not come with a
// Reading because the worst ones come from a GPU that can no longer be read.
type XIDSource interface {
	// XIDs returns the errors of attached devices since the last call, without
	// waiting for any. It may run beside Device and Read.
	XIDs() []XID
}

// A ProcessLister is a Device that knows who uses it.
type ProcessLister interface {
	// Processes returns the compute processes whose memory is known, each once.
	// Those of other PID namespaces may be missing.
	Processes() []Process
}

// An Identity names a GPU. Its strings are valid UTF-8, and empty if unknown.
type Identity struct {
	// Index is the driver's number for the GPU, which may change when the
	// driver is loaded again and need not be CUDA's.
	Index int
	// UUID begins with "GPU-" and never changes.
	UUID string

	Name, DriverVersion, PCIBusID string
}

// An XID is one error that the driver reported for a GPU.
type XID struct {
	UUID string
	Code int
}

// A Process is a program that holds memory on a GPU.
type Process struct {
	PID         int
	MemoryBytes float64
}
