// Package clitest holds the commands that the test scripts of our programs share.
package clitest

import (
	"errors"
	"fmt"
	"os/exec"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

// Commands are a script's own commands, by name.
type Commands = map[string]func(*testscript.TestScript, bool, []string)

// Exits is "exits STATUS COMMAND...", which runs a command that must fail with that status.
func Exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, hasExited := errors.AsType[*exec.ExitError](err); !hasExited || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Check(fmt.Errorf("want exit status %s, got %w", args[0], err))
	}
}
