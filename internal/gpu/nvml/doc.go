// Package nvml reads GPUs through NVIDIA's management library, which it loads
// at run time. It needs Linux and cgo; in any other build, opening fails and
// says so.
//
// A process stays bound to the first library that it calls, so give every
// Opener in a process the same path.
package nvml

import (
	"time"

	"gpubooster/internal/gpu"
)

// DefaultLibrary is the name under which the driver installs the library.
const DefaultLibrary = "libnvidia-ml.so.1"

// Opener returns a gpu.Open for the library at a path, or of a name for the
// dynamic linker to find. The empty string means DefaultLibrary.
func Opener(libraryPath string) gpu.Open { return TracedOpener(libraryPath, nil) }

// A Call is one question put to the library.
type Call struct {
	// Name is that of a function, or of a field or GPM metric in a batch.
	Name string
	Took time.Duration
	// Err says why there was no answer, which may be that the library lacks
	// the function.
	Err error
}
