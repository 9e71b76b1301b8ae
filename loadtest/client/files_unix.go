//go:build unix

package client

import (
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// ReserveFiles checks that this process may open a connection for each of so
// many streams, and makes room for them. Call it before a run. Go has already
// raised the soft limit as far as it goes.
func ReserveFiles(streams int) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	// The rest is for result files, name look-ups, scrapes and pollers.
	needed := uint64(max(streams, 0)) + 32 + 3*uint64(min(runtime.GOMAXPROCS(0), 1+max(streams, 0)/512))
	if allowed := uint64(limit.Cur); needed > allowed { //nolint:unconvert // It is signed on some systems.
		return fmt.Errorf("%d streams need %d open files, but the limit is %d: raise it with ulimit -n %d, or lower the concurrency",
			streams, needed, allowed, needed)
	}
	return growFileTable(int(needed))
}

// growFileTable makes room for n descriptors now. Linux otherwise doubles the
// table as connections open, and each time holds the thread for milliseconds.
func growFileTable(n int) error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return fmt.Errorf("reserve open files: %w", err)
	}
	defer null.Close()
	highest, err := unix.FcntlInt(null.Fd(), unix.F_DUPFD_CLOEXEC, n-1)
	if err != nil {
		return fmt.Errorf("reserve %d open files: %w", n, err)
	}
	return unix.Close(highest)
}
