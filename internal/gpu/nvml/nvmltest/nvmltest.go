// Package nvmltest builds a stand-in for NVIDIA's library, so that tests go
// through the real cgo binding on a machine with no GPU. It proves the binding,
// not the driver.
//
// GPU i is 80+i percent busy, uses 74,000+i of 81,559 MiB, draws 500.5+i watts
// and is at 60+i °C; standin/nvml.c has the rest. The stand-in ends the process
// if its caller breaks a rule, such as one call in flight for each GPU.
//
// A process stays bound to the first library that it calls. Hand each library
// to a child process, or wrap the test in Isolate.
package nvmltest

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/gpu/nvml"
)

//go:embed standin/nvml.c
var source string

// Options describe a host at the start. GPUs are named by index.
type Options struct {
	// GPUs is how many there are, up to 16. Zero means eight.
	GPUs int
	// Lost and Hung list the GPUs that start with those faults.
	Lost, Hung []int
	// MIG lists the GPUs that are split into two instances.
	MIG []int
	// XIDs holds the codes that wait for each GPU's first listener.
	XIDs map[int][]int
	// Missing lists functions that the library lacks, by their C names.
	Missing []string
	// Blackwell gives the links the error counters of NVLink 5.
	Blackwell bool
}

// Library compiles a stand-in and returns its path. It skips the test where
// there is no C compiler, or this build could not load the result.
func Library(tb testing.TB, o Options) (path string) {
	tb.Helper()
	compiler := strings.Fields(cmp.Or(os.Getenv("CC"), "cc"))
	if _, err := exec.LookPath(compiler[0]); err != nil {
		tb.Skipf("the stand-in NVML library needs a C compiler: %v", err)
	}
	if !nvml.Supported {
		tb.Skip("the stand-in NVML library needs Linux and cgo")
	}
	path = filepath.Join(tb.TempDir(), nvml.DefaultLibrary)
	writeState(tb, path, o)

	module := run(tb, "", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml")
	args := slices.Concat(compiler[1:], []string{
		"-shared", "-fPIC", "-o", path,
		"-I", filepath.Join(module, "pkg", "nvml"), fmt.Sprintf("-DSTATE_FILE=%q", stateFile(path)),
	})
	for _, symbol := range o.Missing {
		if !strings.Contains(source, " "+symbol+"(") {
			tb.Fatalf("the stand-in has no %s to leave out", symbol)
		}
		args = append(args, "-D"+symbol+"=missing_"+symbol)
	}
	run(tb, source, compiler[0], append(args, "-x", "c", "-")...)
	return path
}

// Symbols returns the names of the functions that the stand-in has.
func Symbols() []string {
	var symbols []string
	for _, match := range regexp.MustCompile(`(?m)^nvmlReturn_t (\w+)\(`).FindAllStringSubmatch(source, -1) {
		symbols = append(symbols, match[1])
	}
	return symbols
}

// UUID returns the UUID of a stand-in GPU.
func UUID(index int) string { return fmt.Sprintf("GPU-57a9d100-0000-4000-8000-%012x", index) }

// Isolate runs the body of a test in a process of its own.
func Isolate(t *testing.T, body func()) {
	t.Helper()
	const variable = "NVMLTEST_ISOLATED"
	if os.Getenv(variable) == t.Name() {
		body()
		return
	}
	t.Parallel()
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run="+pattern)
	child.Env = append(os.Environ(), variable+"="+t.Name())
	out, err := child.CombinedOutput()
	switch {
	case err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()+" "):
		t.Skipf("%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		t.Fatalf("in its own process: %v\n%s", err, out)
	default:
		t.Logf("%s", out)
	}
}

func run(tb testing.TB, stdin, program string, args ...string) string {
	tb.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("%s: %v\n%s", program, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}
