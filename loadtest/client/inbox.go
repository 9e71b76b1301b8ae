package client

import (
	"sync"
	"time"
)

const (
	// blockSize holds a usual chunk or two. Every open stream has buffers of this size.
	blockSize = 512
	// maxQueued is how much an inbox holds before the rest stays in the kernel.
	maxQueued = 64 << 10
)

// An arrival describes the bytes of one read from the kernel.
type arrival struct {
	at time.Time
	// waited is how long the newest of them lay unread. stall is how far that
	// read was overdue, which bounds the wait of any that were merged into them.
	waited, stall time.Duration
}

type block struct {
	next     *block
	arrival  arrival
	from, to int
	data     [blockSize]byte
}

var blocks = sync.Pool{New: func() any { return new(block) }}

// An inbox queues received bytes with their times of arrival. An empty one holds
// no memory. Methods that do not lock mu need it held.
type inbox struct {
	mu         sync.Mutex
	changed    sync.Cond
	head, tail *block
	queued     int
	err        error     // What follows the queued bytes.
	active     time.Time // The last sign of life.

	// These belong to the reader.
	current arrival       // That of the bytes last read.
	behind  time.Duration // The longest wait since begin.
}

// begin marks the start of a request.
func (b *inbox) begin(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.active, b.current, b.behind = now, arrival{at: now}, 0
}

// quiet reports whether the peer has neither sent anything nor closed.
func (b *inbox) quiet() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.head == nil && b.err == nil
}

// silence returns the time since the request began or bytes last arrived.
func (b *inbox) silence() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return time.Since(b.active)
}

func (b *inbox) push(p []byte, a arrival) {
	if a.at.Before(b.active) {
		a.at = b.active
	}
	b.active = a.at
	b.queued += len(p)
	for len(p) > 0 {
		k := blocks.Get().(*block)
		k.next, k.arrival, k.from, k.to = nil, a, 0, copy(k.data[:], p)
		p = p[k.to:]
		if b.head == nil {
			b.head = k
		} else {
			b.tail.next = k
		}
		b.tail = k
	}
	b.changed.Broadcast()
}

// finish ends the queue with err, unless it has ended.
func (b *inbox) finish(err error) {
	if b.err == nil {
		b.err = err
	}
	b.changed.Broadcast()
}

// pop waits for bytes and returns some of one arrival, which becomes current.
func (b *inbox) pop(p []byte) (int, error) {
	for b.head == nil {
		if b.err != nil {
			return 0, b.err
		}
		b.changed.Wait()
	}
	k := b.head
	n := copy(p, k.data[k.from:k.to])
	b.current, b.behind = k.arrival, max(b.behind, k.arrival.waited)
	b.queued -= n
	if k.from += n; k.from == k.to {
		if b.head = k.next; b.head == nil {
			b.tail = nil
		}
		blocks.Put(k)
	}
	return n, nil
}
