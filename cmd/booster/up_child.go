package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// A child is this program again, with the same flags, in one role.
type child struct {
	cmd *exec.Cmd
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

func startChild(role string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := os.Args[1:]
	args = slices.Insert(slices.Clone(args), slices.Index(args, "up")+1, "--role="+role)
	// It must outlive this process, so no context ends it, and in a session of its
	// own it does not get the terminal's Ctrl-C out of turn.
	c := &child{cmd: &exec.Cmd{
		Path: self, Args: append([]string{os.Args[0]}, args...), Stdout: os.Stderr, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}, ended: make(chan struct{})}
	if err := c.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting the %s: %w", role, err)
	}
	go func() {
		if err := c.cmd.Wait(); err != nil {
			c.err = fmt.Errorf("the %s: %w", role, err)
		}
		close(c.ended)
	}()
	return c, nil
}

func (c *child) isAlive() bool {
	select {
	case <-c.ended:
		return false
	default:
		return true
	}
}

// stop asks the child to end and waits for that.
func (c *child) stop() error {
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // It may just have ended.
	<-c.ended
	return c.err
}
