package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// kernelStamps says whether replies are timed by the kernel as they arrive.
// Otherwise they are timed when this process reads them.
const kernelStamps = true

// A socket is a net.Conn that knows when the kernel received the bytes that it
// returns. It is not registered with Go's own poller, which would wake the
// process for every segment. It has no deadlines: abort interrupts it.
type socket struct {
	inbox
	poller *poller
	remote netip.AddrPort

	// These are guarded by mu.
	fd       int     // -1 once closed.
	clock    reading // The clocks at the last read.
	backlog  bool    // The inbox filled up before the kernel's queue was empty.
	hungUp   bool    // An end of file or an error follows the kernel's queue.
	blocking bool    // A writer waits for room.
}

// openSocket returns a TCP socket that stamps what it receives.
func openSocket(family int) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("socket", err)
	}
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
	); err != nil {
		return -1, os.NewSyscallError("setsockopt", errors.Join(err, unix.Close(fd)))
	}
	return fd, nil
}

func sockaddr(address netip.AddrPort) (family int, _ unix.Sockaddr) {
	ip, port := address.Addr(), int(address.Port())
	if ip.Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: ip.As4(), Port: port}
	}
	zone, err := strconv.Atoi(ip.Zone())
	if err != nil && ip.Zone() != "" {
		if link, err := net.InterfaceByName(ip.Zone()); err == nil {
			zone = link.Index
		}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: ip.As16(), Port: port, ZoneId: uint32(zone)}
}

func dialSocket(ctx context.Context, p *poller, address netip.AddrPort) (*socket, error) {
	family, to := sockaddr(address)
	fd, err := openSocket(family)
	if err != nil {
		return nil, err
	}
	s := &socket{poller: p, remote: address, fd: fd, clock: readingOf(time.Now())}
	s.changed.L = &s.mu
	if err = unix.Connect(fd, to); err == nil || errors.Is(err, unix.EINPROGRESS) {
		if err = p.add(s); err == nil {
			err = s.awaitConnection(ctx, to)
		}
	}
	if err != nil {
		s.abort(err)
		return nil, &net.OpError{Op: "connect to", Addr: s.RemoteAddr(), Err: err}
	}
	return s, nil
}

func (s *socket) awaitConnection(ctx context.Context, to unix.Sockaddr) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var detach func() bool
	for s.err == nil {
		// Connecting again tells how the first attempt stands.
		switch err := unix.Connect(s.fd, to); {
		case err == nil, errors.Is(err, unix.EISCONN):
			if detach != nil && !detach() {
				return ctx.Err()
			}
			return nil
		case !errors.Is(err, unix.EALREADY):
			return err
		}
		if detach == nil {
			detach = context.AfterFunc(ctx, func() { s.abort(ctx.Err()) })
		}
		s.awaitRoom()
	}
	return s.err
}

func (s *socket) awaitRoom() {
	s.blocking = true
	s.changed.Wait()
	s.blocking = false
}

// ready takes the poller's news of s.
func (s *socket) ready(events uint32, r *receiver, stall time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hungUp = s.hungUp || events&(unix.EPOLLRDHUP|unix.EPOLLHUP|unix.EPOLLERR) != 0
	if s.hungUp || events&unix.EPOLLIN != 0 {
		s.fill(r, stall)
	}
	if s.blocking {
		s.changed.Broadcast()
	}
}

// refresh takes in what has arrived, without waiting for the poller.
func (s *socket) refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fillNow()
}

func (s *socket) fillNow() {
	r := receivers.Get().(*receiver)
	s.fill(r, 0)
	receivers.Put(r)
}

// fill moves the kernel's queue to the inbox.
func (s *socket) fill(r *receiver, stall time.Duration) {
	for s.err == nil {
		if s.backlog = s.queued >= maxQueued; s.backlog {
			return
		}
		data, stamp, errno := r.receive(s.fd)
		switch {
		case errno == unix.EAGAIN:
			return
		case errno != 0:
			s.finish(errno)
		case len(data) == 0:
			s.finish(io.EOF)
		default:
			now := time.Now()
			before := s.clock
			s.clock = readingOf(now)
			waited := age(stamp, before, s.clock)
			s.push(data, arrival{at: now.Add(-waited), waited: waited, stall: stall})
			if len(data) < len(r.data) && !s.hungUp {
				return // A short read emptied the queue.
			}
		}
	}
}

// observe tells the poller of a gap between two chunks.
func (s *socket) observe(gap time.Duration) { s.poller.pace.observe(gap) }

func (s *socket) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.head == nil {
		s.mu.Unlock()
		s.poller.catchUp()
		s.mu.Lock()
	}
	if s.backlog && s.head == nil {
		s.fillNow()
	}
	return s.pop(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := 0
	for written < len(p) {
		if s.err != nil {
			return written, s.err
		}
		// The call cannot block. Told of it, the scheduler could run others first
		// and leave this goroutine, with the lock, at the back of its queue.
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd),
			uintptr(unsafe.Pointer(&p[written])), uintptr(len(p)-written), unix.MSG_NOSIGNAL, 0, 0)
		switch errno {
		case 0:
			written += int(n)
		case unix.EAGAIN:
			s.awaitRoom()
		default:
			return written, errno
		}
	}
	return written, nil
}

// abort closes the socket. Reads return what has arrived, and then err.
func (s *socket) abort(err error) {
	s.mu.Lock()
	fd := s.fd
	s.fd = -1
	s.finish(err)
	s.mu.Unlock()
	if fd >= 0 {
		s.poller.remove(fd)
		_ = unix.Close(fd) // Nothing more is wanted of the connection.
	}
}

func (s *socket) Close() error {
	s.abort(net.ErrClosed)
	return nil
}

func (*socket) LocalAddr() net.Addr              { return new(net.TCPAddr) }
func (s *socket) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(s.remote) }
func (*socket) SetDeadline(time.Time) error      { return os.ErrNoDeadline }
func (*socket) SetReadDeadline(time.Time) error  { return os.ErrNoDeadline }
func (*socket) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }
