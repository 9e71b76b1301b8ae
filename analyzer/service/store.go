package service

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/ledger"
	"gpubooster/analyzer/planning"
)

const (
	// mostKept bounds the answers in memory, and mostWaiting those being made.
	mostKept    = 16
	mostWaiting = 4
	// retryAfter is how long a failure stands before Prometheus is asked again.
	retryAfter = 15 * time.Second
	// patience is how long a new answer is waited for by those who can be shown something else.
	patience = 4 * time.Second
	// grace is how long after its expiry an answer is still shown at once, while the next is made.
	grace           = time.Minute
	analysisTimeout = 10 * time.Minute
	// longestShort is the longest period that does not wait behind the analysis of a long one.
	longestShort = 6 * time.Hour
)

var (
	errBusy = errors.New("too many different reports are being made; try again in a moment")
	errSlow = errors.New("a newer one is still being made")
)

// An answer has a report, a forecast or a ledger, or nothing if none could be made.
type answer struct {
	result   *analyzer.Result
	forecast *planning.Answer
	ledger   *ledger.Ledger
	// life is how long it stays fresh. For a failure, 0 stands for retryAfter.
	life time.Duration
}

func (a answer) exists() bool { return a.result != nil || a.forecast != nil || a.ledger != nil }

// A snapshot is the last answer to a question, and what came of the last try.
type snapshot struct {
	answer
	made, expires time.Time
	// err, beside an answer, says why that is not a fresh one.
	err error
}

// isFresh reports whether s has an answer that expired less than some time ago, or not at all.
func (s snapshot) isFresh(slack time.Duration) bool {
	return s.exists() && s.err == nil && time.Since(s.expires) < slack
}

type entry struct {
	snapshot
	asked time.Time
	// making is nil unless an analysis is in progress.
	making *making
}

type making struct {
	began time.Time
	done  chan struct{}
}

// A store makes each answer only once for all who ask. It makes those of short
// periods one at a time, and beside them those of long periods.
type store struct {
	ctx     context.Context
	analyze func(context.Context, question) (answer, error)
	// pinned is never dropped.
	pinned              question
	shortTurn, longTurn chan struct{}

	mu      sync.Mutex
	entries map[question]*entry
	waiting int
}

func newStore(ctx context.Context, pinned question, analyze func(context.Context, question) (answer, error)) *store {
	return &store{
		ctx: ctx, analyze: analyze, pinned: pinned, entries: map[question]*entry{pinned: {}},
		shortTurn: make(chan struct{}, 1), longTurn: make(chan struct{}, 1),
	}
}

// A wait says how long a reader waits for a new answer.
type wait struct {
	// slack is how long ago an answer may have expired and still be returned at once.
	slack time.Duration
	// isEndless says that, with no earlier answer, the reader waits for as long as it takes.
	isEndless bool
}

// get returns a fresh answer if one can be had in time, and else the last.
func (s *store) get(ctx context.Context, q question, w wait) snapshot {
	last, next := s.start(q)
	if next == nil || last.isFresh(w.slack) {
		return last
	}
	var giveUp <-chan time.Time
	if last.exists() {
		giveUp = time.After(patience - time.Since(next.began))
	} else if !w.isEndless {
		giveUp = time.After(patience)
	}
	select {
	case <-next.done:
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

// peek returns the last snapshot, and starts nothing.
func (s *store) peek(q question) snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[q]; e != nil {
		e.asked = time.Now()
		return e.snapshot
	}
	return snapshot{err: errBusy}
}

// start returns the last snapshot and, if it has expired, the making of the next.
func (s *store) start(q question) (snapshot, *making) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[q]
	if e == nil {
		e = &entry{}
	}
	switch e.asked = time.Now(); {
	case e.making != nil || e.asked.Before(e.expires):
	case s.waiting >= mostWaiting && q != s.pinned:
		return snapshot{answer: e.answer, made: e.made, err: errBusy}, nil
	default:
		s.entries[q], e.making = e, &making{e.asked, make(chan struct{})}
		s.waiting++
		s.trim()
		go s.make(q, e)
	}
	return e.snapshot, e.making
}

// make outlives the request that began it, since others may be waiting too.
func (s *store) make(q question, e *entry) {
	turn := s.longTurn
	if q.span(model.Now()).Duration() <= longestShort {
		turn = s.shortTurn
	}
	turn <- struct{}{}
	ctx, cancel := context.WithTimeout(s.ctx, analysisTimeout)
	made, err := s.analyze(ctx, q)
	cancel()
	<-turn

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.err, e.expires = err, time.Now().Add(cmp.Or(made.life, retryAfter)); err == nil {
		e.answer, e.made = made, time.Now()
	}
	close(e.making.done)
	e.making = nil
	s.waiting--
}

// trim drops the answer that has gone unasked for longest, if there are too many.
func (s *store) trim() {
	if len(s.entries) <= mostKept {
		return
	}
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(s.entries)), func(q question) bool { return q == s.pinned || s.entries[q].making != nil })
	delete(s.entries, slices.MinFunc(idle, func(a, b question) int { return s.entries[a].asked.Compare(s.entries[b].asked) }))
}
