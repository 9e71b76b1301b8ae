package client

import (
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A receiver is the memory for reading a socket together with its stamp.
type receiver struct {
	message unix.Msghdr
	vector  unix.Iovec
	control struct {
		header unix.Cmsghdr
		stamp  unix.Timespec
	}
	data [32 << 10]byte
}

var receivers = sync.Pool{New: func() any { return newReceiver() }}

func newReceiver() *receiver {
	r := new(receiver)
	r.vector.Base = &r.data[0]
	r.vector.SetLen(len(r.data))
	r.message.Iov, r.message.Iovlen = &r.vector, 1
	r.message.Control = (*byte)(unsafe.Pointer(&r.control))
	return r
}

// receive reads a socket that does not block. The stamp is in Unix nanoseconds,
// or 0 for a segment that came before the kernel had turned stamping on.
func (r *receiver) receive(fd int) (data []byte, stamp int64, errno unix.Errno) {
	r.message.SetControllen(int(unsafe.Sizeof(r.control)))
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(&r.message)), 0)
	if errno != 0 {
		return nil, 0, errno
	}
	if r.message.Controllen > 0 && r.control.header.Type == unix.SCM_TIMESTAMPNS {
		stamp = r.control.stamp.Nano()
	}
	return r.data[:n], stamp, 0
}

// epoch is the zero of monotonic readings.
var epoch = time.Now()

// A reading is one instant on both clocks.
type reading struct {
	wall      int64 // Unix nanoseconds, as the kernel stamps.
	monotonic time.Duration
}

func readingOf(t time.Time) reading { return reading{t.UnixNano(), t.Sub(epoch)} }

// age returns how long before now a segment was stamped. If the wall clock was
// set since the reading before, the stamp may be from either side of that step.
// The lesser age that is possible is then wrong by no more than the true age.
func age(stamp int64, before, now reading) time.Duration {
	if stamp == 0 {
		return 0
	}
	step := time.Duration(now.wall-before.wall) - (now.monotonic - before.monotonic)
	ifAfter := time.Duration(now.wall - stamp)
	ifBefore := ifAfter - step
	if least := min(ifAfter, ifBefore); least >= 0 {
		return least
	}
	return max(ifAfter, ifBefore, 0)
}
