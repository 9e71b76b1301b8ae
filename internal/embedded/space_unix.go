//go:build linux || darwin

package embedded

import "syscall"

// freeBytes returns the room on dir's disk. Some network disks report no size.
func freeBytes(dir string) (bytes uint64, known bool) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return disk.Bavail * uint64(disk.Bsize), err == nil && disk.Blocks > 0
}
