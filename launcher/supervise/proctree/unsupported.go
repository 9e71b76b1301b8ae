//go:build !linux

package proctree

import (
	"context"
	"errors"
	"log/slog"
	"os/exec"
	"syscall"
	"time"
)

var errUnsupported = errors.New("supervising an engine needs Linux; on this system, start the engine yourself")

// A Claim cannot be had on this system.
type Claim struct{}

// Acquire refuses.
func Acquire(context.Context, string, string, *slog.Logger) (*Claim, error) {
	return nil, errUnsupported
}

// FindOwner finds none.
func FindOwner(context.Context, string, string) (Owner, bool, error) { return Owner{}, false, nil }

// Publish does nothing.
func (*Claim) Publish(Notice) {}

func ownSession() *syscall.SysProcAttr { return nil }

// EndWithParent does nothing.
func EndWithParent(*exec.Cmd) {}

// StopWithParent does nothing.
func StopWithParent(*exec.Cmd) {}

// EndLeftovers refuses.
func (*Claim) EndLeftovers(context.Context, time.Duration) (int, error) { return 0, errUnsupported }

// Start refuses.
func (*Claim) Start(Command) (<-chan Exit, error) { return nil, errUnsupported }

// Remember does nothing.
func (*Claim) Remember() {}

// End refuses.
func (*Claim) End(context.Context, time.Duration) error { return errUnsupported }

// Close does nothing.
func (*Claim) Close() error { return nil }
