package client

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// socketsPerPoller is the load at which another core is put to work.
	socketsPerPoller = 512
	// heartbeat is the longest that a poller waits, so that it can tell a stall
	// of this process from silence.
	heartbeat = 10 * time.Millisecond
)

// A network opens sockets and spreads them over pollers. The zero value is ready.
type network struct {
	mu      sync.Mutex
	pollers atomic.Pointer[[]*poller]
}

func (n *network) all() []*poller {
	if pollers := n.pollers.Load(); pollers != nil {
		return *pollers
	}
	return nil
}

func (n *network) dial(ctx context.Context, address netip.AddrPort) (*socket, error) {
	p, err := n.choose()
	if err != nil {
		return nil, err
	}
	return dialSocket(ctx, p, address)
}

// choose returns the poller with the fewest sockets, or a new one if that is busy.
func (n *network) choose() (*poller, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	pollers := n.all()
	var best *poller
	for _, p := range pollers {
		if best == nil || p.load.Load() < best.load.Load() {
			best = p
		}
	}
	if best != nil && (best.load.Load() < socketsPerPoller || len(pollers) >= runtime.GOMAXPROCS(0)) {
		return best, nil
	}
	p, err := newPoller()
	if err == nil {
		n.pollers.Store(new(append(pollers, p)))
	}
	return p, err
}

func (n *network) catchUp() {
	for _, p := range n.all() {
		p.catchUp()
	}
}

func (n *network) close() {
	if pollers := n.pollers.Swap(nil); pollers != nil {
		for _, p := range *pollers {
			p.close()
		}
	}
}

// A poller empties sockets into their inboxes, in rounds. Between rounds it either
// pauses for the time that its pace allows or waits for the next segment.
type poller struct {
	epoll int
	// bell is a second epoll, which holds only the first. Go's poller watches it,
	// and it is muted during pauses so that segments wake nobody.
	bell *os.File
	// anchor is an unused socket. The kernel stamps only while some socket asks
	// for it, and is slow to start again.
	anchor int
	done   chan struct{}
	pace   pace
	load   atomic.Int64 // How many sockets there are.
	polled atomic.Int64 // When the last round began, since the epoch.

	mu       sync.Mutex // Held during a round, and taken before a socket's.
	sockets  []*socket  // By descriptor.
	rest     time.Duration
	receiver *receiver
	events   [128]unix.EpollEvent
}

func newPoller() (*poller, error) {
	epoll, errEpoll := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	bell, errBell := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	anchor, errAnchor := openSocket(unix.AF_INET)
	err := errors.Join(errEpoll, errBell, errAnchor)
	if err == nil {
		err = errors.Join(unix.SetNonblock(bell, true), unix.EpollCtl(bell, unix.EPOLL_CTL_ADD, epoll, new(unix.EpollEvent)))
	}
	if err != nil {
		_, _, _ = unix.Close(epoll), unix.Close(bell), unix.Close(anchor) // Those that failed are -1.
		return nil, err
	}
	p := &poller{epoll: epoll, bell: os.NewFile(uintptr(bell), "epoll"), anchor: anchor, done: make(chan struct{}), receiver: newReceiver()}
	p.polled.Store(int64(time.Since(epoch)))
	raw, _ := p.bell.SyscallConn() // It fails only for a nil file.
	go p.run(raw)
	return p, nil
}

func (p *poller) close() {
	_ = p.bell.Close() // Nothing was written to any of these.
	<-p.done
	_, _ = unix.Close(p.epoll), unix.Close(p.anchor)
}

func (p *poller) add(s *socket) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if missing := s.fd + 1 - len(p.sockets); missing > 0 {
		p.sockets = append(p.sockets, make([]*socket, missing)...)
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(s.fd)}
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, s.fd, &event); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	p.sockets[s.fd] = s
	p.load.Add(1)
	return nil
}

// remove forgets a descriptor that is about to be closed.
func (p *poller) remove(fd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fd < len(p.sockets) && p.sockets[fd] != nil {
		// Closing is not enough while a child process, not yet executed, has a copy.
		_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil)
		p.sockets[fd] = nil
		p.load.Add(-1)
	}
}

// run polls until the bell is closed.
func (p *poller) run(bell syscall.RawConn) {
	defer close(p.done)
	var pause time.Duration
	step := func(uintptr) (pausing bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.round()
		pause = p.pace.pause(time.Duration(p.polled.Load()))
		if p.rest = pause; pause == 0 {
			p.rest = heartbeat
		}
		return pause > 0
	}
	for p.ring(bell, unix.EPOLLIN) == nil {
		for pause == 0 {
			_ = p.bell.SetReadDeadline(time.Now().Add(heartbeat)) // Read fails if this does.
			if err := bell.Read(step); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
				return
			}
		}
		if p.ring(bell, 0) != nil {
			return
		}
		for pause > 0 {
			if left := time.Duration(p.polled.Load()) + pause - time.Since(epoch); left > 0 {
				time.Sleep(left)
			} else {
				runtime.Gosched()
			}
			step(0)
		}
	}
}

// ring sets the events for which the bell rings. It fails once the bell is closed.
func (p *poller) ring(bell syscall.RawConn, events uint32) error {
	return bell.Control(func(fd uintptr) {
		// Changing an entry that exists allocates nothing, and cannot fail.
		_ = unix.EpollCtl(int(fd), unix.EPOLL_CTL_MOD, p.epoll, &unix.EpollEvent{Events: events})
	})
}

// catchUp does a round if one is due. Go runs goroutines in turn, so the poller
// can wait behind thousands of others. They call this as they come and go.
func (p *poller) catchUp() {
	if time.Since(epoch)-time.Duration(p.polled.Load()) > maxPause/2 && p.mu.TryLock() {
		p.round()
		p.mu.Unlock()
	}
}

// round reads every socket that is ready.
func (p *poller) round() {
	now := time.Since(epoch)
	stall := max(now-time.Duration(p.polled.Swap(int64(now)))-p.rest, 0)
	for {
		// With no timeout the call neither blocks nor is interrupted.
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll),
			uintptr(unsafe.Pointer(&p.events[0])), uintptr(len(p.events)), 0, 0, 0)
		if errno != 0 {
			return
		}
		for _, event := range p.events[:n] {
			if s := p.sockets[event.Fd]; s != nil {
				s.ready(event.Events, p.receiver, stall)
			}
		}
		if int(n) < len(p.events) {
			return
		}
	}
}
