package service

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"gpubooster/analyzer"
)

const (
	// mostKept bounds the reports in memory, and mostWaiting those being made.
	mostKept    = 12
	mostWaiting = 4
	// retryAfter is how long a failure stands before Prometheus is asked again.
	retryAfter = 15 * time.Second
	// patience is how long a reader waits for a new report if there is an old one.
	patience        = 10 * time.Second
	analysisTimeout = 10 * time.Minute
)

var (
	errBusy = errors.New("too many different reports are being made; try again in a moment")
	errSlow = errors.New("a newer one is still being made")
)

// A snapshot is the last report of a question, and what came of the last try.
type snapshot struct {
	result *analyzer.Result
	made   time.Time
	// err, beside a result, says why that is not a fresh one.
	err error
}

type entry struct {
	snapshot
	expires, asked time.Time
	// making is closed when the analysis in progress ends. It is nil if there is none.
	making chan struct{}
}

// A store makes reports one at a time, and each only once for all who ask.
type store struct {
	ctx     context.Context
	analyze func(context.Context, question) (*analyzer.Result, error)
	// pinned is never dropped.
	pinned question
	turn   chan struct{}

	mu      sync.Mutex
	entries map[question]*entry
	waiting int
}

func newStore(ctx context.Context, pinned question, analyze func(context.Context, question) (*analyzer.Result, error)) *store {
	return &store{ctx: ctx, analyze: analyze, pinned: pinned, turn: make(chan struct{}, 1), entries: map[question]*entry{pinned: {}}}
}

// get returns a fresh report if one can be had in time, and else the last.
func (s *store) get(ctx context.Context, q question) snapshot {
	last, making := s.start(q)
	if making == nil {
		return last
	}
	var giveUp <-chan time.Time
	if last.result != nil {
		giveUp = time.After(patience)
	}
	select {
	case <-making:
		return s.peek(q)
	case <-giveUp:
		if last.err == nil {
			last.err = errSlow
		}
	case <-ctx.Done():
		last.err = ctx.Err()
	}
	return last
}

func (s *store) peek(q question) snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[q]; e != nil {
		return e.snapshot
	}
	return snapshot{err: errBusy}
}

// start returns the last snapshot and, if it has expired, the end of the next.
func (s *store) start(q question) (snapshot, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[q]
	if e == nil {
		e = &entry{}
	}
	switch e.asked = time.Now(); {
	case e.making != nil || e.asked.Before(e.expires):
	case s.waiting >= mostWaiting && q != s.pinned:
		return snapshot{e.result, e.made, errBusy}, nil
	default:
		s.entries[q], e.making = e, make(chan struct{})
		s.waiting++
		s.trim()
		go s.make(q, e)
	}
	return e.snapshot, e.making
}

// make outlives the request that began it, since others may be waiting too.
func (s *store) make(q question, e *entry) {
	s.turn <- struct{}{}
	ctx, cancel := context.WithTimeout(s.ctx, analysisTimeout)
	result, err := s.analyze(ctx, q)
	cancel()
	<-s.turn

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.err, e.expires = err, time.Now().Add(retryAfter); err == nil {
		e.result, e.made, e.expires = result, time.Now(), time.Now().Add(q.life())
	}
	close(e.making)
	e.making = nil
	s.waiting--
}

// trim drops the report that has gone unasked for longest, if there are too many.
func (s *store) trim() {
	if len(s.entries) <= mostKept {
		return
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(s.entries)), func(q question) bool { return q == s.pinned || s.entries[q].making != nil })
	delete(s.entries, slices.MinFunc(idle, func(a, b question) int { return s.entries[a].asked.Compare(s.entries[b].asked) }))
}
