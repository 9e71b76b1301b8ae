package gpus

import (
	"slices"
	"strconv"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/gpu"
)

// xidDebut is how long the counter of any other code stays at 0. increase()
// misses a series that is born at 1, so every Prometheus must scrape the 0
// first, and the default scrape interval is a minute.
const xidDebut = 75 * time.Second

// An xidLog counts the XID errors of one GPU. The zero value exports nothing.
type xidLog struct {
	counters []*xidCounter
	watched  bool
}

type xidCounter struct {
	code, count     int
	label           string
	last, zeroUntil time.Time
}

// watch starts the counters of the fatal codes, so that alerts see them at once.
func (l *xidLog) watch() {
	if l.watched {
		return
	}
	l.watched = true
	for _, code := range catalog.FatalXIDs {
		l.counter(code, time.Time{})
	}
}

func (l *xidLog) add(now time.Time, code int) {
	c := l.counter(code, now.Add(xidDebut))
	c.count, c.last = c.count+1, now
}

// counter finds a code's counter, or starts one that shows 0 until a time.
func (l *xidLog) counter(code int, zeroUntil time.Time) *xidCounter {
	if i := slices.IndexFunc(l.counters, func(c *xidCounter) bool { return c.code == code }); i >= 0 {
		return l.counters[i]
	}
	c := &xidCounter{code: code, label: strconv.Itoa(code), zeroUntil: zeroUntil}
	l.counters = append(l.counters, c)
	return c
}

func (l *xidLog) render(p *page, now time.Time) {
	for _, c := range l.counters {
		count := c.count
		if now.Before(c.zeroUntil) {
			count = 0
		}
		p.add(xidErrors, gpu.Known(float64(count)), c.label)
		p.add(xidTimestamp, unixSeconds(c.last), c.label)
	}
}
