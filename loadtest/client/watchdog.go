package client

import (
	"context"
	"math"
	"sync"
	"time"
)

const never = time.Duration(math.MaxInt64)

// limits are a request's timeouts. Zero is no limit.
type limits struct{ idle, total time.Duration }

func (l limits) shortest() time.Duration { return min(remaining(l.idle, 0), remaining(l.total, 0)) }

func remaining(limit, used time.Duration) time.Duration {
	if limit <= 0 {
		return never
	}
	return limit - used
}

// A watchdog aborts a socket when its request is cancelled or runs out of time.
// It costs nothing per read: its timer fires when a limit could first have been
// reached, looks at the socket, and is set again.
type watchdog struct {
	socket *socket
	detach func() bool

	mu     sync.Mutex
	timer  *time.Timer
	active bool
	began  time.Time
	limits limits
}

// start watches a request that began at the given time.
func (w *watchdog) start(ctx context.Context, began time.Time, l limits) {
	w.detach = context.AfterFunc(ctx, func() {
		w.socket.refresh() // What has arrived counts.
		w.socket.abort(errCancelled)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.active, w.began, w.limits = true, began, l
	wait := min(remaining(l.idle, 0), remaining(l.total, time.Since(began)))
	if w.timer == nil {
		w.timer = time.AfterFunc(wait, w.check)
	} else {
		w.timer.Reset(wait)
	}
}

// shorten gives the request only d more.
func (w *watchdog) shorten(d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began, w.limits = time.Now(), limits{total: d}
	w.timer.Reset(d)
}

// stop ends the watch, and reports whether the socket was left alone.
func (w *watchdog) stop() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	spared := w.detach() && w.active
	w.active = false
	w.timer.Stop()
	return spared
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.active {
		return
	}
	// The silence must be the server's, so take in whatever is waiting.
	w.socket.refresh()
	total := remaining(w.limits.total, time.Since(w.began))
	idle := remaining(w.limits.idle, min(w.socket.silence(), time.Since(w.began)))
	if wait := min(total, idle); wait > 0 {
		w.timer.Reset(wait)
		return
	}
	w.active = false
	if total <= idle {
		w.socket.abort(&interruptedError{Timeout, "the reply did not end within " + w.limits.total.String()})
	} else {
		w.socket.abort(&interruptedError{IdleTimeout, "the server sent nothing for " + w.limits.idle.String()})
	}
}
