package client

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle is below the 5 s after which vLLM and llama.cpp close an idle
	// connection, so that no request crosses their close on the wire.
	maxIdle = 4 * time.Second
	// probeInterval is the least time between probes, and the longest that one takes.
	probeInterval = 10 * time.Second
)

// A pool keeps idle connections, once the server has proved that it does too.
//
// A server's word is not enough: llama.cpp announces keep-alive and then closes
// after each stream. A request that crosses such a close is lost, and cannot be
// sent again because nothing shows that the server did not see it. So the first
// connection to finish a stream carries a probe that asks for no work, and any
// answer to it is the proof.
type pool struct {
	probeRequest []byte
	ctx          context.Context // Ends when the pool closes.
	cancel       context.CancelFunc
	probes       sync.WaitGroup

	mu        sync.Mutex
	idle      []*conn // Oldest first.
	trusted   bool
	nextProbe time.Time
}

func newPool(header []byte) *pool {
	p := &pool{probeRequest: slices.Concat([]byte("OPTIONS * HTTP/1.1\r\n"), header, []byte("\r\n"))}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// get returns an idle connection that is still open, or nil.
func (p *pool) get() *conn {
	for {
		c := p.pop()
		if c == nil {
			return nil
		}
		c.socket.refresh()
		if c.in.Buffered() == 0 && c.socket.quiet() {
			return c
		}
		c.close()
	}
}

func (p *pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	expired := 0
	for expired < len(p.idle) && time.Since(p.idle[expired].idleSince) > maxIdle {
		expired++
	}
	p.drop(expired)
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

// drop closes the n oldest connections.
func (p *pool) drop(n int) {
	for _, c := range p.idle[:n] {
		c.close()
	}
	p.idle = slices.Delete(p.idle, 0, n)
}

// put takes a connection whose reply was read to its end. Only one that carried
// a stream can show what the server does after a stream.
func (p *pool) put(c *conn, streamed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch now := time.Now(); {
	case p.trusted:
		c.idleSince = now
		p.idle = append(p.idle, c)
	case streamed && now.After(p.nextProbe):
		p.nextProbe = now.Add(probeInterval)
		p.probes.Go(func() { p.probe(c) })
	default:
		c.close()
	}
}

func (p *pool) probe(c *conn) {
	defer c.close()
	c.watchdog.start(p.ctx, time.Now(), limits{total: probeInterval})
	defer c.watchdog.stop()
	c.send(p.probeRequest)
	if _, err := c.readHead(); err == nil { //nolint:bodyclose // The connection is closed instead.
		p.mu.Lock()
		defer p.mu.Unlock()
		p.trusted = true
	}
}

// distrust withdraws the proof, after a request was lost on a reused connection.
func (p *pool) distrust() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trusted, p.nextProbe = false, time.Now().Add(probeInterval)
	p.drop(len(p.idle))
}

func (p *pool) close() {
	p.cancel()
	p.probes.Wait()
	p.distrust()
}
