package enginelog

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// maxBacklog is how much an Outlet holds for a reader that is behind.
const maxBacklog = 4 << 20

// An Outlet is a writer that never blocks and never fails, so that a full disk
// or a pipe that nobody reads cannot stop the engine. It drops what it cannot
// pass on, and says how much once it can write again.
type Outlet struct {
	wake, done chan struct{}

	mu      sync.Mutex
	backlog []byte
	dropped int
	closed  bool
}

// NewOutlet writes to w in the background until Close.
func NewOutlet(w io.Writer) *Outlet {
	o := &Outlet{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go o.drain(w)
	return o
}

func (o *Outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || o.dropped > 0 || len(o.backlog)+len(p) > maxBacklog {
		o.dropped += len(p)
		return len(p), nil
	}
	o.backlog = append(o.backlog, p...)
	select {
	case o.wake <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (o *Outlet) drain(w io.Writer) {
	defer close(o.done)
	lost := 0
	report := func() {
		if lost > 0 {
			if _, err := fmt.Fprintf(w, "\nbooster-launch: %d bytes of log were lost here\n", lost); err == nil {
				lost = 0
			}
		}
	}
	for range o.wake {
		o.mu.Lock()
		text, dropped := o.backlog, o.dropped
		o.backlog, o.dropped = nil, 0
		o.mu.Unlock()
		if len(text) > 0 {
			report()
			n, _ := w.Write(text)
			lost += len(text) - n + dropped
			report()
		}
	}
}

// Close waits a few seconds at most for the backlog to be written.
func (o *Outlet) Close() error {
	o.mu.Lock()
	o.closed = true
	close(o.wake)
	o.mu.Unlock()
	select {
	case <-o.done:
	case <-time.After(5 * time.Second):
	}
	return nil
}
