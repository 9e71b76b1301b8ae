package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// attemptTime is how long one address may take while others remain to be tried.
// It allows for two lost SYNs.
const attemptTime = 4 * time.Second

// A dialer sets up connections to one server.
type dialer struct {
	host, port string
	tls        *tls.Config // Nil for plain HTTP.
	network    network
	// preferIPv6 follows the last success, so a dead family is not tried each time.
	preferIPv6 atomic.Bool
}

func newDialer(u *url.URL, config *tls.Config) *dialer {
	d := &dialer{host: u.Hostname(), port: cmp.Or(u.Port(), "80")}
	if u.Scheme == "https" {
		d.port = cmp.Or(u.Port(), "443")
		d.tls = cmp.Or(config, new(tls.Config)).Clone()
		d.tls.ServerName = cmp.Or(d.tls.ServerName, d.host)
		d.tls.NextProtos = []string{"http/1.1"}
	}
	return d
}

func (d *dialer) dial(ctx context.Context, timeout time.Duration) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s, err := d.connect(ctx)
	if err != nil {
		return nil, err
	}
	if d.tls == nil {
		return newConn(s, s), nil
	}
	secure := tls.Client(s, d.tls)
	// The handshake needs a deep stack, which the caller's goroutine would keep.
	done := make(chan error)
	go func() { done <- secure.HandshakeContext(ctx) }()
	if err := <-done; err != nil {
		s.abort(err)
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return newConn(s, secure), nil
}

// connect tries the host's addresses in turn, and returns the first's error if all fail.
func (d *dialer) connect(ctx context.Context) (*socket, error) {
	port, err := strconv.ParseUint(d.port, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%s is not a port: use a number up to 65535", d.port)
	}
	addresses, err := d.resolve(ctx)
	if err != nil {
		return nil, err
	}
	var first error
	for i, address := range addresses {
		s, err := d.attempt(ctx, netip.AddrPortFrom(address, uint16(port)), i == len(addresses)-1)
		if err == nil {
			d.preferIPv6.Store(address.Is6())
			return s, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

func (d *dialer) attempt(ctx context.Context, address netip.AddrPort, last bool) (*socket, error) {
	if !last {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, attemptTime)
		defer cancel()
	}
	return d.network.dial(ctx, address)
}

func (d *dialer) resolve(ctx context.Context) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(d.host); err == nil {
		return []netip.Addr{address.Unmap()}, nil
	}
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", d.host)
	var preferred, others []netip.Addr
	for _, address := range found {
		if address = address.Unmap(); address.Is6() == d.preferIPv6.Load() {
			preferred = append(preferred, address)
		} else {
			others = append(others, address)
		}
	}
	return slices.Concat(preferred, others), err
}
