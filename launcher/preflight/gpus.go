package preflight

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/gpu"
)

// A GPU is one device as nvidia-smi lists it.
type GPU struct {
	Index      int
	UUID, Name string
	// TotalBytes and FreeBytes are both 0 if the driver does not say, as with MIG
	// or unified memory.
	TotalBytes, FreeBytes int64
}

const (
	smiTimeout = 30 * time.Second
	// smiNoDevices is the exit status of nvidia-smi when it finds no GPU.
	smiNoDevices = 6
)

// GPUs asks nvidia-smi. The error wraps exec.ErrNotFound if that is not installed.
func GPUs(ctx context.Context) ([]GPU, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, smiTimeout, fmt.Errorf("no answer within %s", smiTimeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid,name,memory.total,memory.free", "--format=csv,noheader,nounits")
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("nvidia-smi: %w", context.Cause(ctx))
	case exited && exit.ExitCode() == smiNoDevices:
		return nil, nil
	case exited:
		complaint, _, _ := strings.Cut(strings.TrimSpace(string(out)+string(exit.Stderr)), "\n")
		return nil, fmt.Errorf("nvidia-smi: %w: %s", err, complaint)
	case err != nil:
		return nil, err
	}
	var gpus []GPU
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), ", ")
		index, err := strconv.Atoi(fields[0])
		if err != nil || len(fields) < 5 {
			continue // Warnings come between the rows.
		}
		last := len(fields) - 1
		g := GPU{Index: index, UUID: fields[1], Name: strings.Join(fields[2:last-1], ", ")}
		total, totalErr := strconv.ParseInt(fields[last-1], 10, 32)
		if free, err := strconv.ParseInt(fields[last], 10, 32); err == nil && totalErr == nil {
			g.TotalBytes, g.FreeBytes = total*mib, free*mib
		}
		gpus = append(gpus, g)
	}
	if len(gpus) == 0 {
		return nil, errors.New("nvidia-smi printed no table of GPUs")
	}
	return gpus, nil
}

// Imagine returns idle GPUs of a type, which is a name like H100 or a size like 48GiB.
func Imagine(gpuType string, count int) ([]GPU, error) {
	var names []string
	var memory config.Size
	for _, t := range gpu.DataSheets {
		if names = append(names, t.Name); strings.EqualFold(t.Name, gpuType) {
			gpuType, memory = t.Name, config.Size(t.MemoryBytes)
		}
	}
	if memory == 0 && memory.UnmarshalText([]byte(gpuType)) != nil {
		return nil, fmt.Errorf("unknown GPU type %q; give its memory, like 48GiB, or one of %s", gpuType, strings.Join(names, ", "))
	}
	if count > maxGPUs {
		return nil, fmt.Errorf("%d GPUs are over the limit of %d", count, maxGPUs)
	}
	gpus := make([]GPU, count)
	for i := range gpus {
		gpus[i] = GPU{Index: i, Name: gpuType, TotalBytes: int64(memory), FreeBytes: int64(memory)}
	}
	return gpus, nil
}

const maxGPUs = 1 << 16
