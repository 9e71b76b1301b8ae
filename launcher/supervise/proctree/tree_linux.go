package proctree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A tree is the commands of one start and all that they spawn. This process is
// their subreaper, so they stay its descendants whatever group or session they take.
type tree struct {
	self process
	// strangers were descendants before the first command, as when a script
	// starts a helper and then executes the launcher.
	strangers []identity
	ended     chan os.Signal
	reaper    sync.WaitGroup
	pipes     []*os.File
	copying   sync.WaitGroup

	mu       sync.Mutex // It keeps the reaper from a command that is not listed yet.
	commands []*child
}

type child struct {
	identity
	exit   chan Exit
	reaped chan struct{}
}

func newTree() (*tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("becoming a subreaper: %w", err)
	}
	self, err := inspect(os.Getpid())
	if err != nil {
		return nil, err
	}
	strangers, err := family(func(p process) bool { return p.parent == self.PID })
	if err != nil {
		return nil, err
	}
	t := &tree{self: self, strangers: identities(strangers), ended: make(chan os.Signal, 1)}
	signal.Notify(t.ended, syscall.SIGCHLD)
	t.reaper.Go(func() {
		for range t.ended {
			t.reap()
		}
		t.reap()
	})
	return t, nil
}

func (t *tree) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		if i := slices.IndexFunc(t.commands, func(c *child) bool { return c.PID == pid }); i >= 0 {
			t.commands[i].exit <- Exit{Status: status.ExitStatus(), Signal: max(status.Signal(), 0)}
			close(t.commands[i].reaped)
			t.commands = slices.Delete(t.commands, i, i+1)
		}
	}
}

func (t *tree) members() ([]process, error) {
	return family(func(p process) bool {
		return p.parent == t.self.PID && p.session != t.self.session && !slices.Contains(t.strangers, p.identity)
	})
}

// Start runs a command in a session of its own, and returns where its exit is
// sent. From then until End, every child of this process is reaped here, so
// nothing else may start one and wait for it.
func (c *Claim) Start(command Command) (exit <-chan Exit, err error) {
	if c.tree == nil {
		if c.tree, err = newTree(); err != nil {
			return nil, err
		}
	}
	// Without SPT_NOENV, vLLM's workers write their titles over the mark.
	command.Env = slices.Concat(os.Environ(), command.Env, []string{"SPT_NOENV=1", markVariable + "=" + c.record.Mark})
	if exit, err = c.tree.start(command); err == nil {
		c.Remember()
	}
	return exit, err
}

func (t *tree) start(command Command) (<-chan Exit, error) {
	stdout, err := t.pipe(command.Stdout)
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := t.pipe(command.Stderr)
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd := exec.Command(command.Argv[0], command.Argv[1:]...) //nolint:noctx // End stops it, with its descendants.
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = command.Env, stdout, stderr, &syscall.SysProcAttr{Setsid: true}

	t.mu.Lock()
	defer t.mu.Unlock()
	if err := cmd.Start(); cmd.Err != nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOEXEC) {
		return nil, fmt.Errorf("%w: %w", ErrCannotExecute, err)
	} else if err != nil {
		return nil, err
	}
	p, err := inspect(cmd.Process.Pid)
	started := &child{p.identity, make(chan Exit, 1), make(chan struct{})}
	if err == nil {
		t.commands = append(t.commands, started)
	}
	return started.exit, errors.Join(err, cmd.Process.Release())
}

// pipe returns a file whose content is copied to w.
func (t *tree) pipe(w io.WriteCloser) (*os.File, error) {
	from, to, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t.pipes = append(t.pipes, from)
	t.copying.Go(func() {
		defer from.Close()
		defer w.Close()
		_, _ = io.Copy(w, from) // Only End's deadline fails it.
	})
	return to, nil
}

// Remember writes the present processes to the state file, for the sake of any
// that has cleared its environment.
func (c *Claim) Remember() {
	members, err := c.tree.members()
	if ids := identities(members); err == nil && !slices.Equal(ids, c.record.Members) {
		c.record.Members = ids
		c.save()
	}
}

// End sends SIGTERM to each command, the last first, and waits for it. Then it
// does so to all their descendants. Whatever is left after grace, or when ctx is
// done, gets SIGKILL. It returns once all are reaped and their output is read.
func (c *Claim) End(ctx context.Context, grace time.Duration) error {
	t := c.tree
	if t == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	t.mu.Lock()
	commands := slices.Clone(t.commands)
	t.mu.Unlock()
	for _, command := range slices.Backward(commands) {
		command.terminate()
		select {
		case <-command.reaped:
		case <-ctx.Done():
		}
	}
	if err := end(ctx, t.members); err != nil {
		return err
	}
	signal.Stop(t.ended)
	close(t.ended)
	t.reaper.Wait()
	// A pipe may have been handed to a process outside the tree.
	for _, pipe := range t.pipes {
		_ = pipe.SetReadDeadline(time.Now().Add(5 * time.Second)) // It fails if the copy is over.
	}
	t.copying.Wait()
	c.tree, c.record.Members = nil, nil
	return nil
}
