package launcher

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/gpu"
	"gpubooster/launcher/preflight"
)

// memorySlack is how much of a GPU's memory may stay in use without holding up a start.
const memorySlack = 256 << 20

// released returns why a new engine could not have what the first one had.
func (j *job) released(ctx context.Context) error {
	if err := vacant(ctx, j.engine); err != nil || len(j.free) == 0 {
		return err
	}
	now := j.freeMemory(ctx)
	if len(now) == 0 {
		return errors.New("nvidia-smi no longer lists the GPUs")
	}
	return shortfall(now, j.free)
}

func shortfall(has, had map[int]int64) error {
	for index, free := range had {
		if has[index] < free-memorySlack {
			return fmt.Errorf("GPU %d has %d MiB free, and had %d", index, has[index]>>20, free>>20)
		}
	}
	return nil
}

// vacant returns an error if a server listens at e, whose answers would pass for the engine's.
func vacant(ctx context.Context, e enginepage.Endpoint) error {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	conn, _ := dialer.DialContext(ctx, "tcp", net.JoinHostPort(e.URL.Hostname(), port(&e.URL)))
	if conn == nil {
		return nil
	}
	defer conn.Close()
	return fmt.Errorf("another program already answers on %s; stop it (ss -ltnp names it), or choose another port", e.URL.Host)
}

func (j *job) noteFreeMemory(ctx context.Context) { j.free = j.freeMemory(ctx) }

// awaitSettledMemory waits until memory stops coming back from the processes of
// an earlier launcher, since how much they had is unknown.
func (j *job) awaitSettledMemory(ctx context.Context) {
	for before := j.freeMemory(ctx); len(before) > 0; {
		time.Sleep(time.Second)
		now := j.freeMemory(ctx)
		if shortfall(before, now) == nil {
			return
		}
		before = now
	}
}

// freeMemory reads the job's GPUs, or all if they are unknown. It is empty if nvidia-smi fails.
func (j *job) freeMemory(ctx context.Context) map[int]int64 {
	ours, _ := gpu.ParseSelection(strings.Join(j.GPUs, ","))
	all, _ := preflight.GPUs(ctx)
	free := map[int]int64{}
	for _, g := range all {
		if ours.Has(gpu.Identity{Index: g.Index, UUID: g.UUID}) {
			free[g.Index] = g.FreeBytes
		}
	}
	return free
}
