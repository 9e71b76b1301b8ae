package client

import (
	"bytes"
	"sync"
	"time"
)

const (
	// blockSize holds about four chunks.
	blockSize = 1024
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

// A block holds the bytes of a few arrivals, end to end.
type block struct {
	next        *block
	from, to    int // The unread bytes.
	first, last int // The unread parts.
	parts       [6]part
	data        [blockSize]byte
}

type part struct {
	arrival
	end int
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
	if b.queued+len(p) > blockSize || !midStream(p) {
		b.changed.Broadcast()
	}
	for len(p) > 0 {
		k := b.tail
		if k == nil || k.to == len(k.data) || k.last == len(k.parts) {
			k = b.grow()
		}
		n := copy(k.data[k.to:], p)
		k.to, p = k.to+n, p[n:]
		k.parts[k.last] = part{a, k.to}
		k.last++
	}
}

// midStream reports whether p ends with an HTTP chunk that ends with a JSON event.
// The reply is then not over, and as the bytes keep their time the reader need
// not wake until a block is full. That saves most of the cost of switching to it.
func midStream(p []byte) bool { return bytes.HasSuffix(p, []byte("}\n\n\r\n")) }

func (b *inbox) grow() *block {
	k := blocks.Get().(*block)
	k.next, k.from, k.to, k.first, k.last = nil, 0, 0, 0, 0
	if b.head == nil {
		b.head = k
	} else {
		b.tail.next = k
	}
	b.tail = k
	return k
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
	part := &k.parts[k.first]
	n := copy(p, k.data[k.from:part.end])
	b.current, b.behind = part.arrival, max(b.behind, part.waited)
	b.queued -= n
	if k.from += n; k.from == part.end {
		k.first++
	}
	if k.first == k.last {
		if b.head = k.next; b.head == nil {
			b.tail = nil
		}
		blocks.Put(k)
	}
	return n, nil
}
