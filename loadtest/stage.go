package loadtest

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/workload"
)

// A stage is one level in progress.
type stage struct {
	Level
	tester   *Tester
	clients  []*client.Client
	template openai.Template
	router   *router
	ramp     ramp

	sourceMu sync.Mutex
	source   workload.Source
	started  atomic.Int64

	// origin ties the monotonic clock to the wall clock once, so that a step of
	// the latter moves no record.
	origin time.Time
	// finished carries attempts to the one goroutine that records them, which
	// keeps the stacks of the many others small.
	finished chan *attempt
	strain   strain
	// backlog is nil unless an open loop ended with sessions left. It gives the
	// wait of each that was due, and can be read once drive has returned.
	backlog iter.Seq[time.Duration]

	// unanswered counts the latest requests in a row that ended in silence.
	unanswered atomic.Int64
	giveUp     context.CancelCauseFunc
}

// An attempt is one request with what came of it.
type attempt struct {
	client.Exchange
	workload.Request
	session string
	server  int
	// planned is zero in a closed loop. began is when the request was ready to
	// go, and late how much of its delay until then was not due to a cap.
	planned, began time.Time
	late           time.Duration
}

var attempts = sync.Pool{New: func() any { return new(attempt) }}

// errHung ends a level that would else wait out the idle timeout for each of its requests.
var errHung = errors.New("the server has stopped answering, so the test was given up; see its log, or raise --idle-timeout if it is only slow")

// drive returns when the level has ended, with errHung if it was given up. It
// calls record from one goroutine.
func (s *stage) drive(ctx context.Context, record func(*result.Record, []time.Duration)) error {
	ctx, s.giveUp = context.WithCancelCause(ctx)
	defer s.giveUp(nil)
	if s.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.Duration)
		defer cancel()
	}
	s.origin, s.finished = time.Now(), make(chan *attempt, 256)
	go func() {
		var streams sync.WaitGroup
		if s.isOpenLoop() {
			s.openLoop(ctx, &streams)
		} else {
			s.closedLoop(ctx, &streams)
		}
		streams.Wait()
		close(s.finished)
	}()
	for a := range s.finished {
		s.strain.add(a)
		r := s.record(a) // It may drop the gaps.
		record(r, a.Gaps)
		a.Request = workload.Request{}
		attempts.Put(a)
		for _, c := range s.clients {
			c.CatchUp()
		}
	}
	if err := context.Cause(ctx); errors.Is(err, errHung) {
		return err
	}
	return nil
}

// watchSilence gives the level up once as many requests in a row have waited out
// the idle timeout as there are streams, or servers. A level with a duration, or
// with no limit on its streams, ends in time by itself.
func (s *stage) watchSilence(e *client.Exchange) {
	switch silent := e.Cause == client.IdleTimeout || e.Cause == client.Connect && e.Connect >= s.tester.opts.IdleTimeout; {
	case s.Duration > 0 || s.Concurrency == 0:
	case !silent:
		s.unanswered.Store(0)
	case s.unanswered.Add(1) >= int64(max(s.Concurrency, len(s.clients))):
		s.giveUp(errHung)
	}
}

// failureInterval is the least time between the sessions of a stream that keeps
// failing. Without it a dead server fills the disk with records.
const failureInterval = 100 * time.Millisecond

func (s *stage) closedLoop(ctx context.Context, streams *sync.WaitGroup) {
	// A stream that is not yet due when the work runs out need not wait for its turn.
	starting, stopStarting := context.WithCancel(ctx)
	stream := func() {
		s.converseInTurn(ctx)
		s.ramp.noteIdle(s.now())
		if stopStarting(); s.SkipsDrain {
			s.giveUp(nil)
		}
	}
	streams.Go(stream)
	startOf := s.planRamp(starting)
	for i := 1; i < s.Concurrency && sleepUntil(starting, startOf(i)); i++ {
		streams.Go(stream)
	}
}

// converseInTurn is one stream: it takes a session whenever its last has ended.
func (s *stage) converseInTurn(ctx context.Context) {
	failures, isFirst := 0, true
	for session, ok := s.next(ctx); ok; session, ok = s.next(ctx) {
		if !isFirst {
			think(ctx, session, 0)
		}
		isFirst = false
		began := time.Now()
		if s.converse(ctx, session, time.Time{}, 0) {
			failures = 0
		} else if failures++; failures > 1 {
			sleepUntil(ctx, began.Add(failureInterval))
		}
	}
}

func (s *stage) openLoop(ctx context.Context, streams *sync.WaitGroup) {
	shard := cmp.Or(s.tester.opts.Shard, &result.Shard{Count: 1})
	pace := newPacer(s.Level, s.tester.opts.Workload.Seed, shard.Index, shard.Count)
	slots := make(chan struct{}, cmp.Or(s.Concurrency, MaxStreams))
	var freed time.Time                // When the cap last held a session back.
	plan := context.WithoutCancel(ctx) // It goes on past the end, for the backlog.
	for session, ok := s.next(plan); ok; session, ok = s.next(plan) {
		planned := s.origin.Add(pace(session))
		if sleepUntil(ctx, planned) {
			full := len(slots) == cap(slots)
			if slots <- struct{}{}; full {
				freed = time.Now()
			}
		}
		if ctx.Err() != nil {
			end := min(time.Since(s.origin), cmp.Or(s.Duration, math.MaxInt64))
			s.backlog = s.overdue(plan, pace, end-planned.Sub(s.origin), end)
			return
		}
		ready := max(planned.Sub(s.origin), freed.Sub(s.origin))
		streams.Go(func() {
			s.converse(ctx, session, planned, ready)
			<-slots
		})
	}
}

// maxBacklog bounds the time that counting takes after a rate beyond all reason.
const maxBacklog = 10_000_000

// overdue returns the waits, from the first, of the sessions that were due well
// before the level's end.
func (s *stage) overdue(plan context.Context, pace pacer, first, end time.Duration) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		for n, wait := 0, first; n < maxBacklog && wait > tolerableLag && yield(wait); n++ {
			session, ok := s.next(plan)
			if !ok {
				return
			}
			wait = end - pace(session)
		}
	}
}

// next returns a session and takes its first request from the level's count.
func (s *stage) next(ctx context.Context) (workload.Session, bool) {
	if !s.take(ctx) {
		return nil, false
	}
	s.sourceMu.Lock()
	defer s.sourceMu.Unlock()
	return s.source.Next()
}

func (s *stage) take(ctx context.Context) bool {
	return ctx.Err() == nil && (s.Requests == 0 || s.started.Add(1) <= int64(s.Requests))
}

// converse sends a session's requests in turn, until one fails, and reports
// whether none did. Only the first has a planned time, and ready is when it could
// have gone, from the start.
func (s *stage) converse(ctx context.Context, session workload.Session, planned time.Time, ready time.Duration) bool {
	for turn, reply := 0, ""; ctx.Err() == nil; turn++ {
		request, more := session.Next(reply)
		if !more || turn > 0 && (!s.take(ctx) || !think(ctx, session, turn)) {
			break
		}
		a := attempts.Get().(*attempt)
		a.Request, a.session, a.planned, a.late = request, session.ID(), planned, 0
		a.server = s.router.pick(a.session)
		body, err := s.template.Body(request.Messages, request.OutputTokens, request.Fields)
		if a.began = time.Now(); !planned.IsZero() {
			a.late = a.began.Sub(s.origin) - ready
		}
		if err != nil {
			a.Exchange = client.Exchange{Cause: client.ClientFault, Message: err.Error()}
		} else {
			s.clients[a.server].Stream(ctx, s.tester.targets[a.server].path, body, session.NeedsReply(), &a.Exchange)
		}
		s.router.done(a.server)
		s.watchSilence(&a.Exchange)
		s.ramp.noteReply(a)
		failed := a.Cause != ""
		reply, planned = a.Text, time.Time{}
		if s.finished <- a; failed {
			return false
		}
	}
	return true
}
