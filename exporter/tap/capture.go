package tap

import (
	"bytes"
	"sync"
	"sync/atomic"
)

// captureBudget bounds the bytes of all requests that are held for a recorder.
const captureBudget = 256 << 20

// A capture is a copy of a request's body, which the transport adds to as it reads.
type capture struct {
	// held counts the bytes of all captures.
	held *atomic.Int64

	mu    sync.Mutex
	parts [][]byte
	size  int64
	// isReleased says that it holds nothing, and will take no more.
	isReleased bool
}

func (c *capture) add(p []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isReleased {
		return
	}
	if c.size += int64(len(p)); c.held.Add(int64(len(p))) > captureBudget {
		c.releaseLocked()
		return
	}
	c.parts = append(c.parts, bytes.Clone(p))
}

// release returns the parts of the body, or nil if there was no room for them.
func (c *capture) release() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.releaseLocked()
}

func (c *capture) releaseLocked() [][]byte {
	parts := c.parts
	c.held.Add(-c.size)
	c.parts, c.size, c.isReleased = nil, 0, true
	return parts
}
