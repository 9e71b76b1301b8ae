package loadtest

import (
	"cmp"
	"context"
	"sync"
	"time"

	"gpubooster/loadtest/result"
)

// requestsToSpread is the fewest requests a stream that leave a steady part after a ramp-up.
const requestsToSpread = 3

// Spreads reports whether the streams of the level start over the time that a request takes.
// Started together, requests of one length stay in lockstep: all prompts arrive at once, and
// none while others decode, which no real traffic does.
func (l Level) Spreads() bool {
	isLongEnough := l.Requests == 0 || l.SkipsDrain || l.Requests >= requestsToSpread*l.Concurrency
	return l.Spread && !l.isOpenLoop() && l.Concurrency > 1 && isLongEnough
}

// A pilot is the timing of one request on a server that had no other from us.
type pilot struct{ whole, prefill time.Duration }

// timeAmong estimates how long a request takes among so many streams: the prompt of each other
// one holds it up once. The bound is for a server whose TTFT is mostly the network's.
func (p pilot) timeAmong(streams int) time.Duration {
	return min(p.whole+time.Duration(streams-1)*p.prefill, 3*p.whole)
}

func pilotOf(a *attempt) pilot {
	p := pilot{whole: a.End.Sub(a.began)}
	if step, _ := a.TPOT(); !a.First.IsZero() {
		p.prefill = max(a.First.Sub(a.Sent)-step, 0)
	}
	return p
}

// A ramp starts the streams of a closed loop, and notes the time in which all were open.
type ramp struct {
	// firstReply is closed when the level's first request has ended, and first is its timing if it succeeded.
	firstReply chan struct{}
	replied    sync.Once
	first      pilot
	// length can be read once the level has ended.
	length time.Duration

	mu       sync.Mutex
	from, to time.Time
}

// noteReply takes the first request of the level for its pilot.
func (r *ramp) noteReply(a *attempt) {
	r.replied.Do(func() {
		if a.Cause == "" {
			r.first = pilotOf(a)
		}
		close(r.firstReply)
	})
}

// noteIdle ends the steady part when the first stream runs out of work.
func (r *ramp) noteIdle(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to = cmp.Or(r.to, now)
}

// tell gives a fold the steady part, as far as it is known.
func (r *ramp) tell(fold *result.Fold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.from.IsZero() {
		fold.SetSteady(r.from, r.to)
	}
}

// planRamp returns when each stream but the first starts. It may wait for the first one's reply.
func (s *stage) planRamp(ctx context.Context) func(stream int) time.Time {
	shard := cmp.Or(s.tester.opts.Shard, &result.Shard{Count: 1})
	begin, length := s.origin, s.RampUp
	if s.Spreads() {
		length = s.requestTime(ctx, s.Concurrency*shard.Count)
		begin = s.now()
	}
	startOf := func(stream int) time.Time {
		place := (float64(stream) + float64(shard.Index)/float64(shard.Count)) / float64(s.Concurrency)
		return begin.Add(time.Duration(place * float64(length)))
	}
	if length > 0 && s.Concurrency > 1 {
		s.ramp.mu.Lock()
		s.ramp.length, s.ramp.from = length, startOf(s.Concurrency-1)
		s.ramp.mu.Unlock()
	}
	return startOf
}

// requestTime estimates how long a request will take, with any think time. Until the tester has timed one, it waits
// for the first stream's. Of a level with a duration, the wait and the estimate each take at most a quarter.
func (s *stage) requestTime(ctx context.Context, streams int) time.Duration {
	longest := cmp.Or(s.Duration/4, s.tester.opts.Timeout)
	if s.tester.pilot == (pilot{}) {
		waiting, stop := context.WithTimeout(ctx, longest)
		defer stop()
		select {
		case <-s.ramp.firstReply:
			s.tester.pilot = s.ramp.first
		case <-waiting.Done():
			return longest
		}
	}
	return min(s.tester.pilot.timeAmong(streams)+s.tester.opts.Workload.ThinkTime.Mean(), longest)
}

// now is the time on the clock of the records.
func (s *stage) now() time.Time { return s.origin.Add(time.Since(s.origin)) }
