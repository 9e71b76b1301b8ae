package sim

import (
	"maps"
	"math"
	"slices"
	"time"

	"gpubooster/internal/perfmodel"
)

// Truth is what happened in a scenario up to its last scrape. It is folded from
// the requests, not from the metrics, so it also has what no scrape could see,
// such as the work between an engine's last scrape and its death.
type Truth struct {
	// Every arrival is in exactly one of these four.
	Requests   int // Finished.
	Errors     int // Answered with HTTP 5xx.
	Dropped    int // Lost with an engine, or sent when none was up. No metric counts these.
	Unfinished int // Still in an engine at the end.

	// PromptTokens counts a whole prompt, hits included, once its request has a
	// first token. So do the two tiers' hits.
	PromptTokens      int
	GPUHitTokens      int
	ExternalHitTokens int
	OutputTokens      int
	Preemptions       int

	TTFT Distribution // One sample a first token.
	ITL  Distribution // One sample a later token, or with speculation a later step.
	E2E  Distribution // One sample a finished request.

	// GPUBusy is the mean of [GPUReading.Busy] over all GPUs and all time.
	GPUBusy float64
}

// HitRatio returns the share of prompt tokens that either tier supplied, and
// false if there were none.
func (t Truth) HitRatio() (float64, bool) {
	return ratio(t.GPUHitTokens+t.ExternalHitTokens, t.PromptTokens)
}

// ErrorRatio returns the share of answered requests that got a 5xx, and false
// if there were none.
func (t Truth) ErrorRatio() (float64, bool) { return ratio(t.Errors, t.Errors+t.Requests) }

func ratio(part, whole int) (float64, bool) {
	if whole == 0 {
		return 0, false
	}
	return float64(part) / float64(whole), true
}

// A Distribution is a set of latencies, kept exactly.
type Distribution struct {
	values []time.Duration // Distinct, ascending.
	ranks  []int           // The number of samples up to and including each value.
}

// Count returns the number of samples.
func (d Distribution) Count() int {
	if len(d.ranks) == 0 {
		return 0
	}
	return d.ranks[len(d.ranks)-1]
}

// Quantile returns the smallest sample that at least the share q of all samples
// do not exceed, and false if there are none.
func (d Distribution) Quantile(q float64) (time.Duration, bool) {
	if d.Count() == 0 {
		return 0, false
	}
	i, _ := slices.BinarySearch(d.ranks, int(math.Ceil(min(q, 1)*float64(d.Count()))))
	return d.values[i], true
}

// Mean returns the mean of the samples, and false if there are none.
func (d Distribution) Mean() (time.Duration, bool) {
	if d.Count() == 0 {
		return 0, false
	}
	var sum float64
	var below int
	for i, v := range d.values {
		sum += float64(v) * float64(d.ranks[i]-below)
		below = d.ranks[i]
	}
	return time.Duration(math.Round(sum / float64(d.Count()))), true
}

// A tally counts how often each latency occurred.
type tally map[time.Duration]int

func (t tally) distribution() Distribution {
	d := Distribution{values: slices.Sorted(maps.Keys(t)), ranks: make([]int, len(t))}
	rank := 0
	for i, v := range d.values {
		rank += t[v]
		d.ranks[i] = rank
	}
	return d
}

// A ledger builds the truth while a scenario plays.
type ledger struct {
	totals         Truth
	ttft, itl, e2e tally
}

func newLedger() *ledger { return &ledger{ttft: tally{}, itl: tally{}, e2e: tally{}} }

// recordBatch books a batch's token gaps and the requests that it finished.
func (l *ledger) recordBatch(b *perfmodel.Batch) {
	regularGaps := 0
	for _, o := range b.Outputs {
		regularGaps += b.Steps - 1
		if o.Generated > 1 && o.Gap == b.StepTime {
			regularGaps++
		} else if o.Generated > 1 {
			l.itl[o.Gap]++
		}
		if o.IsFinished() {
			l.totals.Requests++
			l.e2e[o.LastTokenAt-o.ArrivedAt]++
			l.settle(o.Request)
		}
	}
	if regularGaps > 0 {
		l.itl[b.StepTime] += regularGaps
	}
}

// settle books what requests received. Each is settled once, finished or not.
func (l *ledger) settle(requests ...*perfmodel.Request) {
	for _, r := range requests {
		l.totals.Preemptions += r.Preemptions
		if r.Generated == 0 {
			continue
		}
		l.totals.PromptTokens += r.PromptTokens
		l.totals.GPUHitTokens += r.GPUHits
		l.totals.ExternalHitTokens += r.TierHits
		l.totals.OutputTokens += r.Generated
		l.ttft[r.FirstTokenAt-r.ArrivedAt]++
	}
}

func (l *ledger) truth() Truth {
	t := l.totals
	t.TTFT, t.ITL, t.E2E = l.ttft.distribution(), l.itl.distribution(), l.e2e.distribution()
	return t
}
