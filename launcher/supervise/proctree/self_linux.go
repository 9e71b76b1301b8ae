package proctree

import (
	"os/exec"
	"syscall"
)

func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// StopWithParent is like EndWithParent, but sends SIGTERM, so that a launcher stops its engine.
func StopWithParent(cmd *exec.Cmd) { cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM }

// EndWithParent has the kernel kill a command from Self when the thread that starts it ends.
func EndWithParent(cmd *exec.Cmd) { cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL }
