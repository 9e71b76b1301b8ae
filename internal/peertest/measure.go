//go:build peers || bench

package peertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Build compiles one of our commands and returns its path.
func Build(tb testing.TB, command string) string {
	tb.Helper()
	program := filepath.Join(tb.TempDir(), command)
	if said, err := exec.CommandContext(tb.Context(), "go", "build", "-o", program, "gpubooster/cmd/"+command).CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, said)
	}
	return program
}

// Mebibytes returns a field of a process' status on Linux, such as VmRSS or its
// peak VmHWM, or 0 if the process has ended.
func Mebibytes(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut(string(status), field+":")
	value, _, _ = strings.Cut(value, "kB")
	kibibytes, _ := strconv.ParseFloat(strings.TrimSpace(value), 64)
	return kibibytes / 1024
}
