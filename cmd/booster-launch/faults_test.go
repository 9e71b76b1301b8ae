//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

// faultStall leaves a starved engine seconds to answer a probe.
const faultStall = 1500 * time.Millisecond

func TestSeededFaults(t *testing.T) {
	t.Parallel()
	runFaults(t, 12, 3)
}

// runFaults gives each of several launchers a series of faults. It returns how
// long each hang lasted before the launcher acted.
func runFaults(t *testing.T, launchers, each int) (hangs []time.Duration) {
	var (
		all sync.WaitGroup
		mu  sync.Mutex
	)
	for seed := range launchers {
		all.Go(func() {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				took := newRig(t).suffer(rand.New(rand.NewPCG(uint64(seed), 0)), each)
				mu.Lock()
				defer mu.Unlock()
				hangs = append(hangs, took...)
			})
		})
	}
	all.Wait()
	return hangs
}

// suffer checks that each fault causes one restart, of its own cause, and that nothing else does.
func (r *rig) suffer(random *rand.Rand, faults int) (hangs []time.Duration) {
	r.launch("--stall-timeout", faultStall.String(), "--max-restarts=-1", "--stable-after=1ns")
	starts, want := 1, map[string]int{"crash": 0, "hang": 0, "startup_crash": 0, "startup_timeout": 0}
	for range faults {
		pid := r.awaitReady(starts)
		time.Sleep(time.Duration(random.Int64N(int64(faultStall / 4))))
		if random.IntN(3) == 0 {
			r.fault("deafen")
		}
		cause, began := "crash", time.Now()
		switch random.IntN(7) {
		case 0:
			r.fault("exit")
		case 1, 2:
			r.must(syscall.Kill(pid, syscall.SIGKILL))
		case 3, 4:
			hold := filepath.Join(r.dir, holdFile)
			r.must(os.WriteFile(hold, nil, 0o600))
			r.fault("exit")
			starts++
			r.must(syscall.Kill(r.awaitStart(starts), syscall.SIGKILL))
			r.must(os.Remove(hold))
			want["startup_crash"]++
		case 5:
			cause = "hang"
			r.fault("hang")
		case 6:
			cause = "hang"
			r.must(syscall.Kill(pid, syscall.SIGSTOP))
		}
		if want[cause]++; cause == "hang" {
			r.await("the restart", func() bool { return r.state() == "restarting" || r.restarts(cause) == want[cause] })
			hangs = append(hangs, time.Since(began))
		}
		starts++
	}
	r.awaitReady(starts)
	r.await("a probe", func() bool { return metric(r.url, "booster_launcher_probes_total", `"ok"`) > 0 })
	for cause, n := range want {
		if got := r.restarts(cause); got != n {
			r.Errorf("%d restarts for %s, want %d", got, cause, n)
		}
	}
	r.stop()
	return hangs
}
