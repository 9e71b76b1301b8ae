// Package gpus polls GPUs in the background and exports their last readings.
//
// A call into a driver cannot be cancelled and may never return. So each runs
// in a goroutine that nobody needs to wait for, no GPU is asked again before it
// has answered, and scrapes see only what earlier polls have built.
package gpus

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/internal/gpu"
)

// defaultTimeout is the Timeout of Options that give none.
const defaultTimeout = 5 * time.Second

// Options configure a Monitor. Only Open is required.
type Options struct {
	Open gpu.Open
	// Select limits the Monitor to some GPUs.
	Select gpu.Selection
	// Processes turns on a series for each process on each GPU.
	Processes bool
	// Timeout is how long a poll waits before it counts a GPU as down.
	Timeout time.Duration
	// Logger is told when the driver or a GPU fails or recovers, and of XIDs.
	Logger *slog.Logger
}

// A Monitor keeps the readings of a host's GPUs. Its methods may be called at
// the same time, but only one Poll may run at once.
type Monitor struct {
	opts Options

	// mu guards the rest, and is never held during a call into the driver.
	mu       sync.Mutex
	round    *round   // the latest
	session  *session // nil without a driver
	opening  call
	inFlight int
	closed   bool
	cards    []*card            // by index
	xids     map[string]*xidLog // by UUID
	// reported is the fault of the host as a whole that the log already has.
	reported string
	// A session in which only some GPUs fail is replaced at reopenAt, and then
	// ever more rarely.
	reopenAt    time.Time
	reopenDelay time.Duration
}

// New returns a Monitor that has not touched the driver yet.
func New(opts Options) *Monitor {
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &Monitor{opts: opts, xids: map[string]*xidLog{}}
}

// Poll reads every GPU once and stamps the readings with now. It opens the
// driver if need be, and returns within the timeout. Each reading is exported
// as soon as it arrives. The error names whatever failed.
func (m *Monitor) Poll(ctx context.Context, now time.Time) error {
	r := &round{now: now, done: make(chan struct{})}
	if !m.begin(r) {
		return errors.New("the GPU monitor is closed")
	}
	timeout := time.NewTimer(m.opts.Timeout)
	defer timeout.Stop()
	var cancelled error
	select {
	case <-r.done:
	case <-timeout.C:
	case <-ctx.Done():
		cancelled = ctx.Err()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	r.over = true
	if cancelled != nil || m.closed {
		return cancelled // A GPU that was not given its time has not failed.
	}
	return m.settle(now)
}

// Collect sends the metrics of the latest readings. It never calls the driver.
func (m *Monitor) Collect(ch chan<- prometheus.Metric) {
	m.mu.Lock()
	pages := make([][]*sample, len(m.cards))
	for i, c := range m.cards {
		pages[i] = c.samples
	}
	m.mu.Unlock()

	for _, samples := range pages {
		for _, s := range samples {
			ch <- s
		}
	}
}

// States returns the selected GPUs in order of index, those that are down too.
func (m *Monitor) States() []State {
	m.mu.Lock()
	defer m.mu.Unlock()
	states := make([]State, len(m.cards))
	for i, c := range m.cards {
		states[i] = c.State
	}
	return states
}

// Close releases the driver, and waits for that no longer than the timeout. If
// calls are in flight it does not wait at all: the last to return does the job.
func (m *Monitor) Close() {
	m.mu.Lock()
	m.closed = true
	released := m.release()
	m.mu.Unlock()

	if released != nil {
		select {
		case <-released:
		case <-time.After(m.opts.Timeout):
		}
	}
}

// release starts to close the driver if the time has come, and then returns a
// channel that tells when that is done.
func (m *Monitor) release() <-chan struct{} {
	if !m.closed || m.inFlight > 0 || m.session == nil {
		return nil
	}
	driver, released := m.session.driver, make(chan struct{})
	m.session = nil
	go func() {
		driver.Close()
		close(released)
	}()
	return released
}
