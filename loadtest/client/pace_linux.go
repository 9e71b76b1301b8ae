package client

import (
	"sync/atomic"
	"time"
)

const (
	// maxPause is the most that batching delays a read, and so the next request
	// of a closed loop. Go's timers wait in whole milliseconds.
	maxPause = 2 * time.Millisecond
	// paceWindow is how long the evidence for a pause is gathered. Readers report
	// in bursts, so a window with none stays open for up to maxSilence.
	paceWindow = 25 * time.Millisecond
	maxSilence = 250 * time.Millisecond
	// minBatch is how many chunks a pause must gather to be worth its delay.
	minBatch = 4
)

// A pace decides how long a poller pauses between rounds. Waking costs more than
// reading, so a pause saves much. But two chunks that wait in one socket share a
// stamp, so the pause stays well under the shortest recent gap, and is zero for
// a fast server, a light load, or no evidence.
type pace struct {
	gaps     atomic.Int64 // How many were seen in this window.
	shortest atomic.Int64 // The shortest of them, inverted so that zero means none.

	// These belong to the poller.
	opened time.Duration // When the window began.
	last   time.Duration // What the window before allows.
}

func (p *pace) observe(gap time.Duration) {
	p.gaps.Add(1)
	for inverted := int64(never - gap); ; {
		if old := p.shortest.Load(); inverted <= old || p.shortest.CompareAndSwap(old, inverted) {
			return
		}
	}
}

// pause returns the time to leave between rounds. A short gap takes effect at
// once, and is forgotten after a window without one.
func (p *pace) pause(now time.Duration) time.Duration {
	shortest := never - time.Duration(p.shortest.Load())
	allowed := min(shortest/5*2, maxPause).Truncate(time.Millisecond)
	if elapsed := now - p.opened; elapsed >= paceWindow && p.gaps.Load() > 0 || elapsed >= maxSilence {
		p.shortest.Store(0)
		p.opened, p.last = now, 0
		if time.Duration(p.gaps.Swap(0))*allowed >= minBatch*elapsed {
			p.last = allowed
		}
	}
	return min(p.last, allowed)
}
