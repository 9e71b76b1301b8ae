//go:build !linux || !cgo

package nvml

import (
	"errors"

	"gpubooster/internal/gpu"
)

// Supported says whether this build can load the library.
const Supported = false

// TracedOpener is Opener with a function that is told of every call.
func TracedOpener(string, func(Call)) gpu.Open {
	return func() (gpu.Driver, error) {
		return nil, errors.New("this build cannot load NVML: build it for Linux with CGO_ENABLED=1")
	}
}
