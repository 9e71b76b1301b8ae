//go:build linux && cgo

package nvml

import (
	"fmt"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// A library guards the way into NVML. Calling a function that the library
// lacks ends the process, so every call goes through library.call.
type library struct {
	file    *dl.DynamicLibrary
	trace   func(Call)
	symbols sync.Map // from name to whether the library has it
}

// load opens the library for good. go-nvml could do that, but it drops the
// linker's reason for a failure and calls nvmlInit without looking for it.
func load(path string, trace func(Call)) (*library, error) {
	l := &library{file: dl.New(path, dl.RTLD_LAZY|dl.RTLD_GLOBAL), trace: trace}
	if err := l.file.Open(); err != nil {
		return nil, fmt.Errorf("cannot load NVML: %w: install the NVIDIA driver, or give the container its GPUs", err)
	}
	for _, symbol := range []string{"nvmlInit_v2", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID"} {
		if !l.has(symbol) {
			_ = l.file.Close() // The error below is the one to act on.
			return nil, fmt.Errorf("%s lacks %s: give the path of the NVIDIA driver's %s", path, symbol, DefaultLibrary)
		}
	}
	return l, nil
}

func (l *library) has(symbol string) bool {
	found, asked := l.symbols.Load(symbol)
	if !asked {
		found = l.file.Lookup(symbol) == nil
		l.symbols.Store(symbol, found)
	}
	return found == true
}

// call runs f, which calls the named function, if the library has it.
func (l *library) call(symbol string, f func() nvml.Return) nvml.Return {
	ret, start := nvml.ERROR_FUNCTION_NOT_FOUND, time.Now()
	if l.has(symbol) {
		ret = f()
	}
	if l.trace != nil {
		l.trace(Call{symbol, time.Since(start), failure(ret)})
	}
	return ret
}

// release is call for a function that frees something. Nothing can be done
// about a failure.
func (l *library) release(symbol string, f func() nvml.Return) { _ = l.call(symbol, f) }

// get is library.call for a function with one result.
func get[T any](l *library, symbol string, f func() (T, nvml.Return)) (result T, ret nvml.Return) {
	ret = l.call(symbol, func() (ret nvml.Return) {
		result, ret = f()
		return ret
	})
	return result, ret
}

// A returnError words a return code. nvml.Return's own Error method is an
// unguarded call into the library.
type returnError nvml.Return

func failure(ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	return returnError(ret)
}

func (e returnError) Error() string {
	switch nvml.Return(e) {
	case nvml.ERROR_NOT_SUPPORTED:
		return "not supported"
	case nvml.ERROR_FUNCTION_NOT_FOUND:
		return "the library lacks the function"
	case nvml.ERROR_TIMEOUT:
		return "timed out"
	case nvml.ERROR_NO_PERMISSION:
		return "no permission: allow access to /dev/nvidia*"
	case nvml.ERROR_UNINITIALIZED:
		return "the connection to the NVIDIA driver has ended"
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return "the NVIDIA kernel driver is not loaded"
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return "the library and the kernel driver differ in version: finish the driver upgrade, then restart this program"
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND:
		return "the GPU is lost: look for an Xid in the kernel log"
	case nvml.ERROR_RESET_REQUIRED:
		return "the GPU needs a reset"
	case nvml.ERROR_UNKNOWN:
		return "unknown NVML error: if this is a container that used to work, it has lost its devices and must be recreated"
	default:
		return fmt.Sprintf("NVML error %d", int(e))
	}
}
