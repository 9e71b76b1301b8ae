// Package proctree owns the processes of one engine: it starts them, and ends
// them with all their descendants, also after the launcher itself was killed.
//
// A process is known by its id together with its start time, and is signalled
// through a pidfd, so a recycled id never matches. Names are never looked at.
// The package works on Linux only.
package proctree

import (
	"errors"
	"fmt"
	"io"
	"syscall"
)

// ErrCannotExecute marks a command that no retry will start.
var ErrCannotExecute = errors.New("cannot execute")

// A Command is a program to start, with no shell in between.
type Command struct {
	Argv []string
	// Env is added to this process' environment.
	Env []string
	// Stdout and Stderr must not block or fail. They are closed after the last byte.
	Stdout, Stderr io.WriteCloser
}

// An Exit is how a process ended: by Signal if that is not 0, or else with Status.
type Exit struct {
	Status int
	Signal syscall.Signal
}

func (e Exit) String() string {
	if e.Signal != 0 {
		return fmt.Sprintf("was ended by signal %d (%s)", e.Signal, e.Signal)
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}

// A Notice is what the holder of a claim tells other processes.
type Notice struct {
	// URL is the base of its routes.
	URL string `json:"url"`
	// Serves says what it runs, for a person. Digest does so for a program.
	Serves string `json:"serves"`
	Digest string `json:"digest"`
	// OfStack is true if "booster up" started it.
	OfStack bool `json:"of_stack"`
}

// An Owner is a live process that holds a claim.
type Owner struct {
	// PID is 0 for a process in another PID namespace.
	PID int
	Notice
}

// An OwnedError says that another launcher has the engine.
type OwnedError struct{ Owner }

func (e *OwnedError) Error() string {
	return fmt.Sprintf("a launcher already supervises this engine (pid %d, %s); stop it first, or use another port", e.PID, e.URL)
}
