package serverlog

import (
	"errors"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/timespan"
)

// The counters of a cell.
const (
	outputTokens = iota
	promptTokens
	requests
	preemptions
	draftTokens
	acceptedTokens
	httpRequests
	httpErrors
	rejections
	counterCount
)

// The gauges of a cell.
const (
	running = iota
	waiting
	queued
	deferred
	kvUsage
	hitRate
	externalHitRate
	gaugeCount
)

var (
	counterSignals = [counterCount]*catalog.Signal{
		catalog.OutputTokens, catalog.PromptTokens, catalog.Requests, catalog.Preemptions,
		catalog.DraftTokens, catalog.AcceptedTokens, catalog.HTTPRequests, catalog.HTTPErrors, catalog.Rejections,
	}
	gaugeSignals = [gaugeCount]*catalog.Signal{
		catalog.RunningRequests, catalog.WaitingRequests, catalog.QueuedRequests, catalog.DeferredRequests,
		catalog.KVUsage, catalog.LoggedHitRate, catalog.LoggedExternalHitRate,
	}
)

// A cell is what one replica did in a short time. It is a tally.Tally without the cost of maps.
type cell struct {
	counters [counterCount]float64
	gauges   [gaugeCount]struct{ integral, seconds, highest float32 }
}

// add adds a share of o to c. The highest readings are not scaled.
func (c *cell) add(o *cell, share float64) {
	for i, n := range o.counters {
		c.counters[i] += n * share
	}
	for i, g := range o.gauges {
		own := &c.gauges[i]
		own.integral += g.integral * float32(share)
		own.seconds += g.seconds * float32(share)
		own.highest = max(own.highest, g.highest)
	}
}

// setGauge records a reading that some engines held, each, for a time.
func (c *cell) setGauge(gauge int, value float64, engines int, held time.Duration) {
	seconds := float64(engines) * held.Seconds()
	g := &c.gauges[gauge]
	g.integral, g.seconds, g.highest = float32(value*seconds), float32(seconds), float32(value)
}

// cellWidths divide every step of a report that is at least as long.
var cellWidths = []time.Duration{15 * time.Second, time.Minute, 5 * time.Minute}

const (
	// manyCells is the number at which cells are widened, and mostCells the limit for the widest.
	manyCells = 100_000
	mostCells = 500_000
)

var errTooLong = errors.New("the log has more than four years of traffic, summed over its replicas; read a part of it")

// A cellStore holds the cells of all replicas, at one width.
type cellStore struct {
	// widths starts with the present one.
	widths []time.Duration
	rows   []*row
	count  int
	err    error
}

// A row has the cells of one replica by their ends. Idle time has none.
type row struct {
	store *cellStore
	cells map[instant]*cell
	// latest is the cell that was last asked for, which spares most lines a look-up.
	latest    *cell
	latestEnd instant
}

func newCellStore() cellStore { return cellStore{widths: cellWidths} }

func (s *cellStore) newRow() *row {
	r := &row{store: s, cells: map[instant]*cell{}}
	s.rows = append(s.rows, r)
	return r
}

func (s *cellStore) width() time.Duration { return s.widths[0] }

// endOf returns the end of the cell that holds t.
func (s *cellStore) endOf(t instant) instant {
	width := instant(s.width().Milliseconds())
	return (t + width - 1) / width * width
}

// makeRoom widens the cells if there are many.
func (s *cellStore) makeRoom() {
	if s.count > mostCells {
		s.err = errTooLong
	}
	if s.count < manyCells || len(s.widths) == 1 {
		return
	}
	s.widths, s.count = s.widths[1:], 0
	for _, r := range s.rows {
		narrow := r.cells
		r.cells, r.latest = map[instant]*cell{}, nil
		for end, c := range narrow {
			r.at(end).add(c, 1)
		}
	}
}

// at returns the cell that holds t.
func (r *row) at(t instant) *cell {
	end := r.store.endOf(t)
	if r.latest != nil && end == r.latestEnd {
		return r.latest
	}
	c := r.cells[end]
	if c == nil {
		c = &cell{}
		r.cells[end] = c
		r.store.count++
	}
	r.latest, r.latestEnd = c, end
	return c
}

// count adds n events at one time.
func (r *row) count(t instant, counter int, n float64) {
	r.store.makeRoom()
	r.at(t).counters[counter] += n
}

// spread divides c evenly over a span.
func (r *row) spread(span timespan.Span, c *cell) {
	for from := span.From; from < span.To && r.store.err == nil; {
		r.store.makeRoom()
		to := min(r.store.endOf(from+1), span.To)
		r.at(to).add(c, float64(to-from)/float64(span.To-span.From))
		from = to
	}
}
