package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"syscall"
	"time"

	"gpubooster/launcher"
	"gpubooster/launcher/supervise/proctree"
)

// partPoll is the pause between looks at a part.
const partPoll = 200 * time.Millisecond

// A role names a part, and is the hidden flag that makes this program run it.
type role string

const (
	launcherRole role = "launcher"
	tapRole      role = "tap"
)

// A part is the launcher or the tap. Each is this program again with the same flags, in
// a process that outlives a fault in monitoring. So one may be left from an earlier run.
type part struct {
	role role
	// claim is the name that the part's process holds in the state folder.
	claim       string
	supervision *launcher.SupervisionFlags

	// guard is this command's right to start and stop the part. It is nil if the part
	// belongs to another "booster up", or was started by itself.
	guard *proctree.Claim
	// found is the process that was there before. Its URL is empty if there was none.
	found launcher.Owner
	// child is the process that this command started. ended is closed once err is set.
	child *os.Process
	ended chan struct{}
	err   error
}

// reserve finds out who has the part. It refuses one that runs with other settings than
// digest stands for, since it would pass for what was asked for.
func (p *part) reserve(ctx context.Context, digest string, log *slog.Logger) (err error) {
	p.guard, err = p.supervision.Claim(ctx, "up-"+p.claim, log)
	other, isGuarded := errors.AsType[*proctree.OwnedError](err)
	if err != nil && !isGuarded {
		return err
	}
	if p.guard != nil {
		p.guard.Publish(proctree.Notice{})
	}

	owner, isRunning, err := p.supervision.FindOwner(ctx, p.claim)
	switch {
	case err != nil:
		return err
	case isRunning && owner.Digest != digest:
		return fmt.Errorf("a %s (pid %d) already serves %s at that address, with another model or other settings; stop it with \"kill %[2]d\", or choose another port",
			p.role, owner.PID, cmp.Or(owner.Serves, "an engine"))
	case !isRunning && isGuarded:
		return fmt.Errorf("another booster up (pid %d) looks after the %s at that address; stop it first, or choose another port", other.PID, p.role)
	}
	p.found = owner
	// A process in another PID namespace cannot be signalled.
	isLeftover := owner.OfStack && owner.PID != 0
	if isRunning && !isLeftover && p.guard != nil {
		err, p.guard = p.guard.Close(), nil
	}
	return err
}

func (p *part) wasFound() bool { return p.found.URL != "" }

// ensure starts the part unless it is running.
func (p *part) ensure(log *slog.Logger) error {
	switch {
	case !p.wasFound():
		return p.start()
	case p.guard != nil:
		log.Info("An earlier run left its "+string(p.role)+" with the same settings; attaching to it", "pid", p.found.PID)
	default:
		log.Info("Another command runs this "+string(p.role)+"; watching it, and leaving it running at the end", "pid", p.found.PID)
	}
	return nil
}

func (p *part) start() error {
	args := os.Args[1:]
	cmd, err := proctree.Self(slices.Insert(slices.Clone(args), slices.Index(args, "up")+1, "--role="+string(p.role))...)
	if err != nil {
		return err
	}
	cmd.Stdout = os.Stderr // Standard output is for results.
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the %s: %w", p.role, err)
	}
	p.child, p.ended = cmd.Process, make(chan struct{})
	go func() {
		if p.err = cmd.Wait(); p.err != nil {
			p.err = fmt.Errorf("the %s: %w", p.role, p.err)
		}
		close(p.ended)
	}()
	return nil
}

func (p *part) isAlive() bool {
	if p.child == nil {
		return p.wasFound() && p.isClaimedBy(p.found.PID)
	}
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *part) isClaimedBy(pid int) bool {
	owner, found, _ := p.supervision.FindOwner(context.Background(), p.claim)
	return found && owner.PID == pid
}

// awaitEnd reports whether the part ended before ctx did. It calls look between its own looks.
func (p *part) awaitEnd(ctx context.Context, look func()) bool {
	for p.isAlive() {
		look()
		select {
		case <-ctx.Done():
			return false
		case <-p.ended:
		case <-time.After(partPoll):
		}
	}
	return true
}

// stop asks the part to end and waits for that, if it is this command's to stop. p may be nil.
func (p *part) stop() error {
	if p == nil || p.guard == nil || !p.isAlive() {
		return nil
	}
	process := p.child
	if process == nil {
		process, _ = os.FindProcess(p.found.PID) // On Unix it always succeeds.
	}
	if err := process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("stopping the %s: %w", p.role, err)
	}
	p.awaitEnd(context.Background(), func() {})
	return p.err
}

// release gives up the right to the part, and leaves it as it is. p may be nil.
func (p *part) release() {
	if p != nil && p.guard != nil {
		_ = p.guard.Close() // The end of this process frees it anyway.
	}
}
