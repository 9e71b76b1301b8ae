package perfmodel

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Fleet is the engines of one deployment.
type Fleet struct {
	Settings
	Costs Costs
	// Engines is at least 1.
	Engines int
	// PrefillEngines, unless 0, are further engines that compute every prompt. Its KV cache then goes to
	// one of Engines, which computes the last token again for the first output, and decodes the rest.
	PrefillEngines int
	// Transfer is the seconds that a prompt token takes on that way. It holds up no step, and no blocks.
	Transfer float64
	Routing  Routing
}

// A Load is the requests of a run. Run fills in their progress.
type Load struct {
	// Requests are in order of ArrivedAt.
	Requests []Request
	// Streams, unless 0, makes a closed loop: only so many requests keep their
	// ArrivedAt, and each of the others arrives when one finishes.
	Streams int
	// Cached are prefixes that every engine has computed before the run, the oldest first.
	Cached []Span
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

// A delivery is a request on its way to an engine.
type delivery struct {
	*Request
	at time.Duration
}

// A run is a fleet at work.
type run struct {
	Outcome
	fleet   Fleet
	members []member
	// Requests arrive at entry, which is the prefill pool if there is one. Otherwise decoders is unused.
	entry, decoders pool
	// coming is in order of time, and then of sending.
	coming   []delivery
	unsent   []Request
	isClosed bool
	// horizon is never, or 0 to take every step singly.
	horizon time.Duration
}

// Run serves a load to its end. Every request must fit in an empty KV cache.
func Run(f Fleet, load Load) Outcome { return newRun(f, load).finish() }

func newRun(f Fleet, load Load) *run {
	r := &run{fleet: f, unsent: load.Requests, isClosed: load.Streams > 0, horizon: never}
	const usualGapsPerRequest = 4
	r.Gaps = make([]Gap, 0, usualGapsPerRequest*len(load.Requests))
	for i := range f.PrefillEngines + f.Engines {
		r.members = append(r.members, member{Engine: NewEngine(f.Settings, f.Costs), busyUntil: never})
		r.members[i].onlyPrefills = i < f.PrefillEngines
		r.members[i].warm(load.Cached)
	}
	r.entry = pool{members: r.members[:cmp.Or(f.PrefillEngines, f.Engines)], routing: f.Routing}
	r.decoders = pool{members: r.members[f.PrefillEngines:], routing: f.Routing}
	for range min(max(load.Streams, 1), len(r.unsent)) {
		r.send(r.unsent[0].ArrivedAt)
	}
	return r
}

func (r *run) finish() Outcome {
	for {
		first := &r.members[0]
		for i := range r.members {
			if r.members[i].busyUntil < first.busyUntil {
				first = &r.members[i]
			}
		}
		switch now := first.busyUntil; {
		case len(r.coming) > 0 && r.coming[0].at <= now:
			r.deliver()
		case now < never:
			r.record(first.Complete(now), now)
			r.start(first, now)
		default:
			for _, m := range r.members {
				r.Preemptions += m.Preemptions
				r.Fullest = max(r.Fullest, m.fullest)
			}
			return r.Outcome
		}
	}
}

func (r *run) send(at time.Duration) {
	r.unsent[0].ArrivedAt = at
	r.dispatch(&r.unsent[0], at, r.fleet.Costs.Frontend)
	r.unsent = r.unsent[1:]
}

// dispatch has a request reach an engine some seconds from now.
func (r *run) dispatch(request *Request, now time.Duration, seconds float64) {
	d := delivery{request, now + time.Duration(seconds*float64(time.Second))}
	place := len(r.coming)
	for place > 0 && r.coming[place-1].at > d.at {
		place--
	}
	r.coming = slices.Insert(r.coming, place, d)
}

// deliver gives the first of the coming requests to an engine, for its next step.
func (r *run) deliver() {
	d, to := r.coming[0], &r.entry
	r.coming = slices.Delete(r.coming, 0, 1)
	if d.stage == handedOver {
		to = &r.decoders
	} else if !r.isClosed && len(r.unsent) > 0 {
		r.send(r.unsent[0].ArrivedAt)
	}
	m := to.choose(d.Request)
	if m.Add(d.Request); m.busyUntil == never {
		r.start(m, d.at)
	} else {
		m.busyUntil = m.interrupt(m.busySince, d.at)
	}
}

// start begins an engine's next batch, if it has work.
func (r *run) start(m *member, now time.Duration) {
	if m.busyUntil = never; m.Held() > 0 {
		m.busySince, m.busyUntil = now, m.Schedule(now, r.horizon)
	}
}

func (r *run) record(b *Batch, now time.Duration) {
	if b.Work.Decoding >= r.Heaviest.Decoding {
		r.Heaviest = b.Work
	}
	for _, request := range b.prefilled {
		r.dispatch(request, now, r.fleet.Transfer*float64(request.PromptTokens))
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
