package result

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Steady is the part of a closed loop in which all of its streams were open. A run that has one
// takes its rates and latencies from it. Its counts still cover the whole run.
type Steady struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Requests counts the successful requests that were sent in it.
	Requests int `json:"requests"`
}

// A period sums what happened between two Unix times.
type period struct {
	from, to float64
	// ok and good count the successful requests that were sent in it.
	ok, good int
	// A request counts towards these by the share of it that fell in the period.
	requests, input, output float64

	ttft, answer, itl, tpot, e2e *samples
}

func (p *period) holds(at float64) bool { return at >= p.from && at < p.to }

func (p *period) add(r *Record, gaps []time.Duration) {
	isCut := r.Cause == Cut
	if r.Error != nil && !isCut || r.Finish < p.from || r.Dispatch >= p.to {
		return
	}
	share := p.addStream(r, gaps)
	p.output += share * float64(r.ActualOutputTokens)
	if isCut {
		share *= min(float64(r.ActualOutputTokens)/float64(max(r.RequestedOutputTokens, 1)), 1)
	}
	p.requests, p.input = p.requests+share, p.input+share*float64(r.InputLength)
	if !p.holds(r.Dispatch) {
		return
	}
	delay := *cmp.Or(r.DispatchDelay, new(0.0))
	if observe(&p.ttft, r.TTFT, delay); isCut {
		return
	}
	if p.ok++; r.Good {
		p.good++
	}
	observe(&p.answer, r.FirstAnswer, delay)
	observe(&p.e2e, r.Latency, delay)
	observe(&p.tpot, r.TPOT, 0)
}

// addStream counts the gaps that ended in the period, and returns the share of the reply that came
// in it: by its chunks if their times are known, and else by its time.
func (p *period) addStream(r *Record, gaps []time.Duration) (share float64) {
	if len(gaps) == 0 || r.FirstToken == nil {
		if r.Finish <= r.Dispatch {
			return 1
		}
		return (min(r.Finish, p.to) - max(r.Dispatch, p.from)) / (r.Finish - r.Dispatch)
	}
	if p.itl == nil {
		p.itl = newSamples()
	}
	chunks, elapsed := 0, time.Duration(0)
	if p.holds(*r.FirstToken) {
		chunks++
	}
	for _, gap := range gaps {
		if elapsed += gap; p.holds(*r.FirstToken + elapsed.Seconds()) {
			chunks++
			p.itl.add(gap)
		}
	}
	return float64(chunks) / float64(len(gaps)+1)
}

// into sets the rates and the latencies of r.
func (p *period) into(r *Run) {
	seconds := p.to - p.from
	r.RequestRate, r.OutputRate, r.TotalRate = new(p.requests/seconds), new(p.output/seconds), new((p.input+p.output)/seconds)
	r.Goodput = new(*r.RequestRate * float64(p.good) / float64(max(p.ok, 1)))
	r.TTFT, r.FirstAnswer, r.ITL, r.TPOT, r.E2E = p.ttft.latency(), p.answer.latency(), p.itl.latency(), p.tpot.latency(), p.e2e.latency()
	r.DivideByGPUs()
}

// timesFirstToken reports whether the steady part takes the TTFT of a cut request for a sample.
func (f *Fold) timesFirstToken(cut *Record) bool {
	return f.steady != nil && f.steady.ok > 0 && f.steady.holds(cut.Dispatch) && cut.TTFT != nil
}

// SetSteady gives the steady part as far as it is known: to is zero while it lasts. Each end must
// be given before a request that finished after it is added.
func (f *Fold) SetSteady(from, to time.Time) {
	if f.steady == nil {
		f.steady = &period{from: Unix(from), to: math.Inf(1)}
	}
	if !to.IsZero() {
		f.steady.to = Unix(to)
	}
}

// steadyInto replaces the figures of the whole run with those of its steady part, if it had one.
func (f *Fold) steadyInto(r *Run) {
	if p := f.steady; p != nil && p.ok > 0 && min(p.to, f.last) > p.from {
		p.to = min(p.to, f.last)
		r.Steady = &Steady{Start: fromUnix(p.from), End: fromUnix(p.to), Requests: p.ok}
		p.into(r)
	} else if r.Scenario.RampUpSeconds > 0 && r.Requests.OK > 0 && !r.Interrupted {
		r.Warnings = append(r.Warnings, "No request ran with all streams open, so the figures include the ramp-up. Lengthen the run.")
	}
}

// mergeSteady gives the whole the sum of its shards' steady rates, if each has them.
func (r *Run) mergeSteady(shards []*Run) {
	if slices.ContainsFunc(shards, func(s *Run) bool { return s.Steady == nil }) {
		return
	}
	r.Steady = &Steady{Start: shards[0].Steady.Start, End: shards[0].Steady.End}
	r.RequestRate, r.Goodput, r.OutputRate, r.TotalRate = nil, nil, nil, nil
	for _, s := range shards {
		r.Steady.Requests += s.Steady.Requests
		if s.Steady.Start.After(r.Steady.Start) {
			r.Steady.Start = s.Steady.Start
		}
		if s.Steady.End.Before(r.Steady.End) {
			r.Steady.End = s.Steady.End
		}
		r.RequestRate, r.Goodput = plus(r.RequestRate, s.RequestRate), plus(r.Goodput, s.Goodput)
		r.OutputRate, r.TotalRate = plus(r.OutputRate, s.OutputRate), plus(r.TotalRate, s.TotalRate)
	}
	r.DivideByGPUs()
}

// judgedPeriod returns the time that the run's rates and latencies describe, with nothing in it yet.
func (r *Run) judgedPeriod() period {
	if r.Steady != nil {
		return period{from: Unix(r.Steady.Start), to: Unix(r.Steady.End)}
	}
	return period{from: Unix(r.Start), to: Unix(r.End)}
}
