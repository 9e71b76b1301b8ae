package proctree

import (
	"os"
	"os/exec"
)

// Self returns a command that runs this program again with other arguments and the same
// output. In a session of its own, it does not get the terminal's Ctrl-C out of turn.
func Self(args ...string) (*exec.Cmd, error) {
	path, err := os.Executable()
	return &exec.Cmd{
		Path: path, Args: append([]string{os.Args[0]}, args...), Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: ownSession(),
	}, err
}
