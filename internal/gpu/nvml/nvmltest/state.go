package nvmltest

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"testing"
)

// A Fault is what ails a GPU.
type Fault uint32

// The faults, in the order of standin/nvml.c.
const (
	// Healthy ends any fault, and lets a hung call return.
	Healthy Fault = iota
	// Lost fails every reading, though the GPU still tells who it is.
	Lost
	// Hung blocks every reading, though the GPU still tells who it is.
	Hung
	// Unreachable is Lost, and refuses a handle too.
	Unreachable
	// HungOnAttach blocks the request for a handle.
	HungOnAttach
	// Denied fails every reading with an unknown error, as in a container that
	// has lost its devices.
	Denied
	// LinkDown silences the error counters of one NVLink.
	LinkDown
)

const maxGPUs, maxXIDs = 16, 64

// state is the file that the library maps into memory.
type state struct {
	GPUs, Unloaded, Loads, Blackwell uint32
	GPU                              [maxGPUs]gpuState
}

type gpuState struct {
	Fault Fault
	MIG   uint32
	// XIDs is a ring, in which XIDCount codes have been put.
	XIDCount uint32
	XIDs     [maxXIDs]uint32
}

// SetFault changes a GPU's health, in every process that uses the library.
func SetFault(tb testing.TB, library string, index int, fault Fault) {
	tb.Helper()
	edit(tb, library, func(s *state) { s.GPU[index].Fault = fault })
}

// RaiseXID makes a GPU report an error. Up to 64 can wait to be read.
func RaiseXID(tb testing.TB, library string, index, code int) {
	tb.Helper()
	// The count goes second, so that a reader never sees it without the code.
	edit(tb, library, func(s *state) { s.GPU[index].XIDs[s.GPU[index].XIDCount%maxXIDs] = uint32(code) })
	edit(tb, library, func(s *state) { s.GPU[index].XIDCount++ })
}

// UnloadDriver makes every handle stale and every attempt to connect fail.
func UnloadDriver(tb testing.TB, library string) {
	tb.Helper()
	edit(tb, library, func(s *state) { s.Unloaded, s.Loads = 1, s.Loads+1 })
}

// LoadDriver undoes UnloadDriver. Handles stay stale, and energy starts from 0.
func LoadDriver(tb testing.TB, library string) {
	tb.Helper()
	edit(tb, library, func(s *state) { s.Unloaded = 0 })
}

func stateFile(library string) string { return library + ".state" }

func writeState(tb testing.TB, library string, o Options) {
	tb.Helper()
	if o.GPUs < 0 || o.GPUs > maxGPUs {
		tb.Fatalf("the stand-in has up to %d GPUs, not %d", maxGPUs, o.GPUs)
	}
	if err := os.WriteFile(stateFile(library), make([]byte, binary.Size(state{})), 0o600); err != nil {
		tb.Fatal(err)
	}
	edit(tb, library, func(s *state) {
		s.GPUs = uint32(cmp.Or(o.GPUs, 8))
		if o.Blackwell {
			s.Blackwell = 1
		}
		for _, index := range o.Lost {
			s.GPU[index].Fault = Lost
		}
		for _, index := range o.Hung {
			s.GPU[index].Fault = Hung
		}
		for _, index := range o.MIG {
			s.GPU[index].MIG = 1
		}
	})
	for index, codes := range o.XIDs {
		for _, code := range codes {
			RaiseXID(tb, library, index, code)
		}
	}
}

// edit changes the file in place, which is what keeps a mapping of it alive.
func edit(tb testing.TB, library string, change func(*state)) {
	tb.Helper()
	file, err := os.OpenFile(stateFile(library), os.O_RDWR, 0)
	if err != nil {
		tb.Fatal(err)
	}
	var s state
	if err = binary.Read(file, binary.NativeEndian, &s); err == nil {
		change(&s)
		err = binary.Write(io.NewOffsetWriter(file, 0), binary.NativeEndian, &s)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		tb.Fatal(err)
	}
}
