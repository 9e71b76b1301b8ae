//go:build !linux

package client

import (
	"context"
	"net"
	"net/netip"
	"time"
)

// kernelStamps says whether replies are timed by the kernel as they arrive.
// Otherwise they are timed when this process reads them.
const kernelStamps = false

// A network opens sockets. Here each has a goroutine that reads it, so there is
// no poller to help, pace or close.
type network struct{}

func (*network) catchUp() {}
func (*network) close()   {}

func (*network) dial(ctx context.Context, address netip.AddrPort) (*socket, error) {
	conn, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, address)
	if err != nil {
		return nil, err
	}
	s := &socket{Conn: conn}
	s.changed.L = &s.mu
	go s.pump()
	return s, nil
}

// A socket is a net.Conn that knows when the bytes that it returns were read.
type socket struct {
	net.Conn
	inbox
}

func (*socket) refresh()              {}
func (*socket) observe(time.Duration) {}

func (s *socket) pump() {
	buffer := make([]byte, 4<<10)
	for open := true; open; {
		n, err := s.Conn.Read(buffer)
		at := time.Now()
		s.mu.Lock()
		s.push(buffer[:n], arrival{at: at})
		if err != nil {
			s.finish(err)
		}
		for s.queued >= maxQueued && s.err == nil {
			s.changed.Wait()
		}
		open = s.err == nil
		s.mu.Unlock()
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	return s.pop(p)
}

// abort closes the socket. Reads return what has arrived, and then err.
func (s *socket) abort(err error) {
	s.mu.Lock()
	s.finish(err)
	s.mu.Unlock()
	_ = s.Close() // Nothing more is wanted of the connection.
}
