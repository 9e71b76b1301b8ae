package result

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

// A Fold sums records into a Run, in fixed memory. Its zero value is empty.
type Fold struct {
	requests                       Requests
	failed                         int
	failures                       map[string]*Failure
	doubts                         map[Doubt]int
	first, lastSend, last, silence float64
	input, output, cached          int64
	sawCached                      bool
	askedInput, inputWhereAsked    int64

	ttft, answer, itl, tpot, e2e, connect, delay, sentTTFT, sentE2E, unfinishedTTFT, unfinishedE2E *samples

	steady *period
}

// Add counts a record. gaps are the times between its chunks, if they are known.
func (f *Fold) Add(r *Record, gaps []time.Duration) {
	if f.isEmpty() {
		f.first = r.Dispatch
	}
	f.first, f.last = min(f.first, r.Dispatch), max(f.last, r.Finish)
	if r.DispatchDelay != nil {
		f.lastSend = max(f.lastSend, r.Dispatch)
	}
	if f.steady != nil {
		f.steady.add(r, gaps)
	}
	observe(&f.connect, r.Connect, 0)
	observe(&f.delay, r.DispatchDelay, 0)
	switch {
	case r.Cause == Cut:
		f.addCut(r)
	case r.Error != nil:
		f.addFailure(r)
	default:
		f.addTokens(r)
		f.addSuccess(r, gaps)
	}
}

func (f *Fold) isEmpty() bool { return f.requests.OK+f.failed+f.requests.Cut == 0 }

// AddUnsent counts a request that had been due for so long at the end of the run.
func (f *Fold) AddUnsent(waited time.Duration) {
	f.requests.Unsent++
	observe(&f.unfinishedTTFT, new(waited.Seconds()), 0)
	observe(&f.unfinishedE2E, new(waited.Seconds()), 0)
}

func (f *Fold) addCut(r *Record) {
	if f.requests.Cut++; r.ActualOutputTokens > 0 {
		f.addTokens(r)
	}
	open, delay := r.Finish-r.Dispatch, *cmp.Or(r.DispatchDelay, new(0.0))
	if !f.timesFirstToken(r) {
		observe(&f.unfinishedTTFT, cmp.Or(r.TTFT, &open), delay)
	}
	observe(&f.unfinishedE2E, &open, delay)
	if r.Silence != nil {
		f.silence = max(f.silence, *r.Silence)
	}
}

func (f *Fold) addFailure(r *Record) {
	cause := cmp.Or(r.Cause, "error")
	if f.failures == nil {
		f.failures = map[string]*Failure{}
	}
	if f.failures[cause] == nil {
		f.failures[cause] = &Failure{Example: *r.Error}
	}
	f.failures[cause].Count++
	f.failed++
}

func (f *Fold) addTokens(r *Record) {
	f.input, f.output = f.input+int64(r.InputLength), f.output+int64(r.ActualOutputTokens)
	if r.CachedTokens != nil {
		f.cached, f.sawCached = f.cached+int64(*r.CachedTokens), true
	}
	if r.Estimated {
		f.requests.Estimated++
	} else if r.RequestedInputTokens > 0 {
		f.askedInput, f.inputWhereAsked = f.askedInput+int64(r.RequestedInputTokens), f.inputWhereAsked+int64(r.InputLength)
	}
}

func (f *Fold) addSuccess(r *Record, gaps []time.Duration) {
	if f.requests.OK++; r.Good {
		f.requests.Good++
	}
	if r.ActualOutputTokens < r.RequestedOutputTokens && !r.Estimated {
		f.requests.Short++
	}
	if r.Doubt != "" {
		f.doubts = addDoubts(f.doubts, r.Doubt, 1)
	}
	var delay float64
	if r.DispatchDelay != nil {
		delay = *r.DispatchDelay
		observe(&f.sentTTFT, r.TTFT, 0)
		observe(&f.sentE2E, r.Latency, 0)
	}
	observe(&f.ttft, r.TTFT, delay)
	observe(&f.answer, r.FirstAnswer, delay)
	observe(&f.e2e, r.Latency, delay)
	observe(&f.tpot, r.TPOT, 0)
	if len(gaps) > 0 && f.itl == nil {
		f.itl = newSamples()
	}
	for _, gap := range gaps {
		f.itl.add(gap)
	}
}

func observe(into **samples, seconds *float64, plus float64) {
	if seconds == nil {
		return
	}
	if *into == nil {
		*into = newSamples()
	}
	(*into).add(time.Duration(math.Round(min(*seconds+plus, longestSample.Seconds()) * 1e9)))
}

// driftTolerance is how far prompts may be from the asked length without a warning.
const driftTolerance = 0.05

// A cut request has stalled if it was silent for over stallSeconds, and for
// stallFactor times as long as any successful one.
const stallSeconds, stallFactor = 1, 3

// Into sets the figures of r, and adds the warnings that they call for.
func (f *Fold) Into(r *Run) {
	r.Requests, r.Failures, r.Doubts = f.requests, f.failures, f.doubts
	r.Requests.Failed, r.InputTokens, r.OutputTokens = new(f.failed), new(f.input), new(f.output)
	if f.sawCached {
		r.CachedTokens = new(f.cached)
	}
	r.Latencies = Latencies{
		TTFT: f.ttft.latency(), FirstAnswer: f.answer.latency(), ITL: f.itl.latency(), TPOT: f.tpot.latency(), E2E: f.e2e.latency(),
		Connect: f.connect.latency(), DispatchDelay: f.delay.latency(), TTFTFromSend: f.sentTTFT.latency(), E2EFromSend: f.sentE2E.latency(),
		UnfinishedTTFT: f.unfinishedTTFT.latency(), UnfinishedE2E: f.unfinishedE2E.latency(),
	}
	if f.silence > max(stallSeconds, stallFactor*f.ttft.longest(), stallFactor*f.itl.longest()) {
		r.StalledSeconds = f.silence
	}
	if f.isEmpty() {
		return
	}
	r.Start, r.End = fromUnix(f.first), fromUnix(f.last)
	r.setRates()
	f.steadyInto(r)
	if f.delay != nil && f.lastSend > f.first {
		r.SendRate = new(float64(f.delay.counts.TotalCount()-1) / (f.lastSend - f.first))
	}
	if drift := float64(f.inputWhereAsked)/float64(f.askedInput) - 1; math.Abs(drift) > driftTolerance {
		r.Warnings = append(r.Warnings, fmt.Sprintf("The server counted %s prompt tokens where %s were asked for, %s off. The figures use its count.",
			report.Number(float64(f.inputWhereAsked)), report.Number(float64(f.askedInput)), report.Quantity(math.Abs(drift), catalog.Ratio)))
	}
}
