package perfmodel

import (
	"container/heap"
	"math"
	"time"
)

// A Fleet is the engines of one deployment. Each request goes to the one that holds the fewest.
type Fleet struct {
	Settings
	Costs Costs
	// Engines is at least 1.
	Engines int
}

// A Load is the requests of a run. Run fills in their progress.
type Load struct {
	// Requests are in order of ArrivedAt.
	Requests []Request
	// Streams, unless 0, makes a closed loop: only so many requests keep their
	// ArrivedAt, and each of the others arrives when one finishes.
	Streams int
}

// A Gap is a wait between two outputs of a request that occurred some number of times.
type Gap struct {
	// At is when the last of them ended.
	At, Length time.Duration
	Count      int
}

// An Outcome is what a run showed, beyond the progress of each request.
type Outcome struct {
	Gaps        []Gap
	Preemptions int
	// Heaviest is the step with the most decoding requests, and Fullest the highest share of a KV cache in use.
	Heaviest Work
	Fullest  float64
}

const never = time.Duration(math.MaxInt64)

// A member is an engine with the end of its batch under way, which is never if it is idle.
type member struct {
	*Engine
	busyUntil time.Duration
}

// arrivals is a heap of the requests that are on their way to an engine.
type arrivals []*Request

func (a arrivals) Len() int           { return len(a) }
func (a arrivals) Less(i, j int) bool { return a[i].ArrivedAt < a[j].ArrivedAt }
func (a arrivals) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *arrivals) Push(r any)        { *a = append(*a, r.(*Request)) }

func (a *arrivals) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// A run is a fleet at work.
type run struct {
	Outcome
	members  []member
	coming   arrivals
	unsent   []Request
	isClosed bool
	frontend time.Duration
}

// Run serves a load to its end. Every request must fit in an empty KV cache.
func Run(f Fleet, load Load) Outcome {
	r := run{unsent: load.Requests, isClosed: load.Streams > 0, frontend: time.Duration(f.Costs.Frontend * float64(time.Second))}
	for range f.Engines {
		r.members = append(r.members, member{NewEngine(f.Settings, f.Costs), never})
	}
	for range min(max(load.Streams, 1), len(r.unsent)) {
		r.send(r.unsent[0].ArrivedAt)
	}
	for {
		first := &r.members[0]
		for i := range r.members {
			if r.members[i].busyUntil < first.busyUntil {
				first = &r.members[i]
			}
		}
		switch next := r.nextArrival(); {
		case next == never && first.busyUntil == never:
			for _, m := range r.members {
				r.Preemptions += m.Preemptions
			}
			return r.Outcome
		case next <= first.busyUntil:
			r.arrive(next)
		default:
			now := first.busyUntil
			r.record(first.Complete(now), now)
			r.start(first, now)
		}
	}
}

func (r *run) send(at time.Duration) {
	r.unsent[0].ArrivedAt = at
	heap.Push(&r.coming, &r.unsent[0])
	r.unsent = r.unsent[1:]
}

func (r *run) nextArrival() time.Duration {
	if len(r.coming) == 0 {
		return never
	}
	return r.coming[0].ArrivedAt + r.frontend
}

func (r *run) arrive(now time.Duration) {
	request := heap.Pop(&r.coming).(*Request)
	if !r.isClosed && len(r.unsent) > 0 {
		r.send(r.unsent[0].ArrivedAt)
	}
	least := &r.members[0]
	for i := range r.members {
		if r.members[i].Held() < least.Held() {
			least = &r.members[i]
		}
	}
	if least.Add(request); least.busyUntil == never {
		r.start(least, now)
	}
}

// start begins an engine's next batch, if it has work.
func (r *run) start(m *member, now time.Duration) {
	horizon := r.nextArrival()
	if r.isClosed {
		// A request that ends on another engine brings a new one, which may come here.
		for i := range r.members {
			if other := &r.members[i]; other != m {
				horizon = min(horizon, other.busyUntil)
			}
		}
	}
	if m.busyUntil = never; m.Held() > 0 {
		m.busyUntil = m.Schedule(now, horizon)
		r.Fullest = max(r.Fullest, m.gpu.usage())
	}
}

func (r *run) record(b *Batch, now time.Duration) {
	if b.Work.Decoding >= r.Heaviest.Decoding {
		r.Heaviest = b.Work
	}
	usual := 0
	for _, o := range b.Outputs {
		switch {
		case o.FirstTokenAt == now:
		case o.Gap == b.StepTime:
			usual += b.Steps
		default:
			r.Gaps, usual = append(r.Gaps, Gap{now, o.Gap, 1}), usual+b.Steps-1
		}
		if r.isClosed && o.IsFinished() && len(r.unsent) > 0 {
			r.send(now)
		}
	}
	if usual > 0 {
		r.Gaps = append(r.Gaps, Gap{now, b.StepTime, usual})
	}
}
