package proctree

import (
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// An identity names one process for as long as the host stays up.
type identity struct {
	PID int `json:"pid"`
	// Started is in clock ticks since boot.
	Started uint64 `json:"started"`
}

type process struct {
	identity
	parent, session int
	// dead is a zombie. One with threads left still holds its memory and its GPU.
	dead bool
}

func inspect(pid int) (process, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return process{}, err
	}
	return read(p)
}

func read(p procfs.Proc) (process, error) {
	s, err := p.Stat()
	return process{identity{s.PID, s.Starttime}, s.PPID, s.Session, (s.State == "Z" || s.State == "X") && s.NumThreads <= 1}, err
}

// family returns the processes that isRoot accepts and their descendants, less this one.
func family(isRoot func(process) bool) ([]process, error) {
	all, err := procfs.AllProcs()
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	var found []process
	children := map[int][]process{}
	for _, entry := range all {
		switch p, err := read(entry); {
		case err != nil, p.PID == os.Getpid(): // An error means that it has just ended.
		case isRoot(p):
			found = append(found, p)
		default:
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		for _, child := range children[found[i].PID] {
			if child.Started >= found[i].Started {
				found = append(found, child)
			}
		}
	}
	return found, nil
}

func identities(processes []process) (all []identity) {
	for _, p := range processes {
		all = append(all, p.identity)
	}
	return all
}

func (id identity) isAlive() bool {
	p, err := inspect(id.PID)
	return err == nil && p.identity == id && !p.dead
}

// signal checks the start time only once it holds the process' pidfd. A signal
// that cannot be sent shows later, as a process that stays.
func (id identity) signal(signals ...syscall.Signal) {
	handle, _ := os.FindProcess(id.PID) // It cannot fail on Linux.
	if id.isAlive() {
		for _, s := range signals {
			_ = handle.Signal(s)
		}
	}
	_ = handle.Release()
}

// terminate also wakes a stopped process, which would not see SIGTERM.
func (id identity) terminate() { id.signal(syscall.SIGTERM, syscall.SIGCONT) }

// killTimeout is how long the kernel may take to free a killed process' memory.
const killTimeout = 5 * time.Minute

// end sends SIGTERM to each process that list returns, and SIGKILL once grace
// is done, until none is left.
func end(grace context.Context, list func() ([]process, error)) error {
	var killing time.Time
	asked := map[identity]bool{}
	// A process that forks and exits during a listing is missed by it, hence two.
	for empty, pause := 0, time.Millisecond; empty < 2; pause = min(2*pause, 200*time.Millisecond) {
		left, err := list()
		if err != nil {
			return err
		}
		if left = slices.DeleteFunc(left, func(p process) bool { return p.dead }); len(left) == 0 {
			empty++
			continue
		}
		if empty = 0; killing.IsZero() && grace.Err() != nil {
			killing, pause = time.Now(), time.Millisecond
		}
		for _, p := range left {
			if !killing.IsZero() {
				p.signal(syscall.SIGKILL)
			} else if !asked[p.identity] {
				asked[p.identity] = true
				p.terminate()
			}
		}
		if !killing.IsZero() && time.Since(killing) > killTimeout {
			return fmt.Errorf("%d processes, such as %d, outlived SIGKILL by %v: they are another user's, or stuck in a driver; see dmesg", len(left), left[0].PID, killTimeout)
		}
		time.Sleep(pause)
	}
	return nil
}
