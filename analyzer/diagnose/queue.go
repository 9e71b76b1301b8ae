package diagnose

import (
	"cmp"
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// A resource is something that a waiting request needs before it can run.
type resource int

const (
	// stepTime is what is left when slots and blocks are free: a step's token budget, the GPU or the CPU.
	stepTime resource = iota
	sequenceSlots
	kvBlocks
	// transferOrAdapter is what a deferred request waits for.
	transferOrAdapter
)

// A wait is the time that requests spent waiting on one replica in one step.
type wait struct {
	replica *measure.Replica
	step    int
	// load is the replica's own tally of the step.
	load    *tally.Tally
	seconds float64
	reason  resource
}

// waits say where the time in the queue went.
type waits []wait

func (ws waits) where(keep func(wait) bool) waits {
	return slices.DeleteFunc(slices.Clone(ws), func(w wait) bool { return !keep(w) })
}

func (ws waits) on(reason resource) waits {
	return ws.where(func(w wait) bool { return w.reason == reason })
}

func (ws waits) seconds() (sum float64) {
	for _, w := range ws {
		sum += w.seconds
	}
	return sum
}

// load adds up the tallies of the replicas while they had these waits.
func (ws waits) load() *stretch {
	var st stretch
	for _, w := range ws {
		st.Add(*w.load)
	}
	return &st
}

// stepsOf returns the deployment's steps that have any of the waits.
func (s *scene) stepsOf(ws waits) *stretch {
	steps := map[int]bool{}
	for _, w := range ws {
		steps[w.step] = true
	}
	return s.pick(func(i int) bool { return steps[i] })
}

// bottleneck returns the waits on a resource if it took more of the waiting than any other, or else nil.
func (s *scene) bottleneck(reason resource) waits {
	own := s.waits.on(reason)
	for other := stepTime; other <= transferOrAdapter; other++ {
		if s.waits.on(other).seconds() > own.seconds() {
			return nil
		}
	}
	return own
}

// queueOf returns the requests that waited for capacity. Older recording rules have only all that waited.
func queueOf(t *tally.Tally) tally.Gauge {
	return cmp.Or(t.Gauges[catalog.QueuedRequests], t.Gauges[catalog.WaitingRequests])
}

// findWaits gives each replica's waiting in each step to the resource that was at its limit.
func (s *scene) findWaits() (all waits) {
	hadWaiting := s.where(func(t *tally.Tally) bool { return queueOf(t).Max+t.Gauges[catalog.DeferredRequests].Max > 0 })
	replicas := s.Group.Replicas
	if s.M.Recorded {
		replicas = []*measure.Replica{nil} // Recorded series have only the sum of all.
	}
	for _, r := range replicas {
		var queued waits
		for _, i := range hadWaiting.steps {
			load := &s.Group.Steps[i]
			if r != nil {
				load = new(r.Steps.Sum(i))
			}
			if seconds := queueOf(load).Integral; seconds > 0 {
				queued = append(queued, wait{r, i, load, seconds, stepTime})
			}
			if seconds := load.Gauges[catalog.DeferredRequests].Integral; seconds > 0 {
				all = append(all, wait{r, i, load, seconds, transferOrAdapter})
			}
		}
		slots := cmp.Or(s.number(flagMaxSeqs), s.plateau(queued))
		for i, w := range queued {
			if lacksBlocks(w.load) {
				queued[i].reason = kvBlocks
			} else if fillsSlots(w.load, slots) {
				queued[i].reason = sequenceSlots
			}
		}
		all = append(all, queued...)
	}
	return all
}

// lacksBlocks reports whether the KV cache had no room for one more request like those that ran.
func lacksBlocks(t *tally.Tally) bool {
	used, running := t.Gauges[catalog.KVUsage], t.Gauges[catalog.RunningRequests]
	eachTakes := used.Mean() / max(running.Mean(), 1)
	hasNoRoomForAnother := used.Max+eachTakes >= 1
	preemptedForRoom := t.Counters[catalog.Preemptions] > 0 && used.Max > 0.5
	return used.Max >= fullKV || hasNoRoomForAnother || preemptedForRoom
}

// fillsSlots reports whether as many requests ran as a limit allows, for about as long as others waited.
func fillsSlots(t *tally.Tally, slots float64) bool {
	const nearly = 0.8 // A slot is empty from one request's end to the next step.
	running := t.Gauges[catalog.RunningRequests]
	if queue := queueOf(t); slots > 0 && running.Max == slots {
		return running.Mean() >= nearly*slots*queue.Mean()/queue.Max
	}
	return false
}

// plateau returns the number of running requests at which a queue formed again and again, and which they never
// passed. That shows a limit that no setting tells. It returns 0 if there is none.
func (s *scene) plateau(queued waits) float64 {
	const fewestSteps, mostOfTheTime = 3, 0.75
	most := queued.load().Gauges[catalog.RunningRequests].Max
	full := queued.where(func(w wait) bool { return fillsSlots(w.load, most) })
	if len(full) < fewestSteps || full.seconds() < mostOfTheTime*queued.seconds() {
		return 0
	}
	if s.fillsBudget(s.stepsOf(full)) {
		return 0 // Full steps admit prompts at an even pace, so about the same number run at any time.
	}
	return most
}

// queuedTime estimates for how long an arriving request would have found a queue in a stretch.
func (s *scene) queuedTime(st *stretch) (total time.Duration) {
	for _, i := range st.steps {
		if queue := queueOf(&s.Group.Steps[i]); queue.Seconds > 0 {
			total += time.Duration(min(queue.Mean(), 1) * float64(s.M.Grid.At(i).Duration()))
		}
	}
	return total
}

// standingQueue returns the steps with a queue if no latency was measured and the queue was a lasting one,
// or else nil. Where first tokens are timed, their objective says whether a queue does harm.
func (s *scene) standingQueue() *stretch {
	const (
		// Long prompts queue behind one another now and then on any server, so a queue with no limit in sight must last longer.
		shareAtALimit, shareOtherwise = 0.1, 0.5
		longEnough                    = 10 * time.Minute
	)
	if s.Histograms[catalog.TTFT].Count > 0 && s.target(catalog.TTFT, catalog.QueueTime, catalog.E2E) < noTarget {
		return nil
	}
	queued := s.where(func(t *tally.Tally) bool { return queueOf(t).Max > 0 })
	busy := s.where(func(t *tally.Tally) bool { return t.Gauges[catalog.RunningRequests].Max > 0 })
	unbroken := s.where(func(t *tally.Tally) bool { return queueOf(t).Mean() >= 1 })
	least := shareAtALimit
	if s.bottleneck(stepTime) != nil {
		least = shareOtherwise
	}
	lasted := s.queuedTime(queued)
	isLasting := lasted.Seconds() >= least*busy.spans.Duration().Seconds() || len(unbroken.spans.Lasting(longEnough)) > 0
	isBrief := lasted < min(briefest, s.Span.Duration()/2)
	isTimedPooling := s.Histograms[catalog.TTFT].Count > 0 && s.writesNoText()
	if isBrief || !isLasting || isTimedPooling {
		return nil
	}
	return queued
}
