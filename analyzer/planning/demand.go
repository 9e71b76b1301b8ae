package planning

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// shortestPeriod averages out the chance of arrivals, which a capacity already allows for.
const shortestPeriod = 5 * time.Minute

// A demand is what a deployment was asked through its history.
type demand struct {
	// periods leave out the time that was not measured.
	periods []period
	// workloads begins with the usual one.
	workloads []workload
}

// A period is a time with one rate of one workload.
type period struct {
	timespan.Span
	rate float64
	// workload is an index into demand.workloads.
	workload int
	// replicas is the mean number that served.
	replicas float64
	// clients, unless 0, is the requests in flight of a time in which a queue stood and did not grow.
	// New requests then came as others ended, as they do in a benchmark.
	clients float64
}

// A workload is a kind of requests.
type workload struct {
	forecast.Traffic
	// heldTokens is how much KV cache a running request was seen to take, or 0.
	heldTokens float64
	// seenTTFT is the mean that was measured while an unusual workload came, or 0.
	seenTTFT float64
	// matched, unless nil, is the model that reproduces that.
	matched *forecast.Model
}

func (w workload) mix() Mix {
	t := w.Blended()
	return Mix{t.Prompt.Mean, t.Output.Mean, t.Reuse}
}

func (m Mix) computedTokens() float64 { return max(m.PromptTokens*(1-m.Reuse), 1) }

// heldTokens returns the KV cache that was in use for each running request, or 0 if it is not known.
func (d *Deployment) heldTokens(t *tally.Tally) float64 {
	running, usage := t.Gauges[catalog.RunningRequests], t.Gauges[catalog.KVUsage]
	if !d.Server.KnowsKVSize() || running.Integral == 0 {
		return 0
	}
	return usage.Integral * float64(d.Server.KVBlocks*d.Server.BlockSize) / running.Integral
}

// busiest returns the tally of the bin with the most running requests.
func (d *Deployment) busiest() *tally.Tally {
	return new(slices.MaxFunc(d.bins, func(a, b bin) int {
		return cmp.Compare(a.Gauges[catalog.RunningRequests].Mean(), b.Gauges[catalog.RunningRequests].Mean())
	}).Tally)
}

// demand cuts the history into periods. One whose requests were far from the usual gets a workload of its own.
func (d *Deployment) demand() demand {
	// A prefix that all requests share weighs least in the largest batch.
	usual := workload{Traffic: d.mix, heldTokens: d.heldTokens(d.busiest())}
	all, unusual := demand{workloads: []workload{usual}}, map[[2]int]*oddPeriods{}

	steps := d.m.Grid.Len()
	count := max(steps/int(math.Ceil(float64(shortestPeriod)/float64(d.m.Grid.Step))), 1)
	for i := range count {
		first, end := i*steps/count, (i+1)*steps/count
		p, isKnown := d.periodOf(first, end)
		if !isKnown {
			continue
		}
		sum := tally.Sum(d.group.Steps[first:end])
		p.clients = d.closedLoopClients(&sum, first, end)
		own := workload{Traffic: d.mixDuring(&sum)}.mix()
		if key := own.distanceFrom(usual.mix()); key != [2]int{} {
			unusual[key] = cmp.Or(unusual[key], &oddPeriods{})
			unusual[key].add(len(all.periods), sum, p.rate*(own.computedTokens()+own.OutputTokens))
		}
		all.periods = append(all.periods, p)
	}

	// Each workload takes a search for its capacity, so only the heaviest get one.
	const mostUnusual = 2
	heaviest := slices.SortedFunc(maps.Values(unusual), func(a, b *oddPeriods) int { return cmp.Compare(b.peakTokenRate, a.peakTokenRate) })
	for _, odd := range heaviest[:min(len(heaviest), mostUnusual)] {
		for _, i := range odd.indexes {
			all.periods[i].workload = len(all.workloads)
		}
		w := workload{Traffic: d.mixDuring(&odd.sum), heldTokens: d.heldTokens(&odd.sum)}
		if mean, err := meanTTFT.OfTally(&odd.sum); err == nil {
			w.seenTTFT = mean.Value
		}
		all.workloads = append(all.workloads, w)
	}
	return all
}

var meanTTFT = figure.Mean(catalog.TTFT)

// matchUnusual gives each unusual workload a model that reproduces its times, which the fit left out.
func (d *Deployment) matchUnusual(history demand) {
	for i := range history.workloads {
		w := &history.workloads[i]
		if w.seenTTFT == 0 {
			continue
		}
		traffic := w.Traffic
		for _, p := range history.periods {
			if p.workload == i {
				rate := p.rate / max(p.replicas, 1) / float64(d.EnginesPerReplica)
				traffic.Phases = append(traffic.Phases, forecast.Phase{Length: p.Duration(), Rate: rate})
			}
		}
		w.matched = d.Model.Matched(w.limit(oneEngine(d.Server)), firstPart(traffic, 1), meanTTFT, w.seenTTFT)
	}
}

func (d *Deployment) modelOf(w workload) *forecast.Model { return cmp.Or(w.matched, d.Model) }

func (d *Deployment) closedLoopClients(sum *tally.Tally, first, end int) float64 {
	const flatShare = 0.1
	seconds := d.m.Grid.Edges[end].Sub(d.m.Grid.Edges[first]).Seconds()
	clients := (sum.Gauges[catalog.RunningRequests].Integral + sum.Gauges[catalog.WaitingRequests].Integral) / seconds
	isFlat := math.Abs(inFlight(d.m, d.group, end-1)-inFlight(d.m, d.group, first)) <= flatShare*clients
	if hasQueue := queueOf(sum).Mean() >= 1; isFlat && hasQueue {
		return clients
	}
	return 0
}

// distanceFrom returns by how many powers of three the computed and the output tokens differ from another mix's.
func (m Mix) distanceFrom(o Mix) [2]int {
	powers := func(a, b float64) int { return int(math.Round(math.Log(a/b) / math.Log(3))) }
	return [2]int{powers(m.computedTokens(), o.computedTokens()), powers(m.OutputTokens, o.OutputTokens)}
}

// oddPeriods are those whose requests differ from the usual in the same way.
type oddPeriods struct {
	indexes       []int
	sum           tally.Tally
	peakTokenRate float64
}

func (o *oddPeriods) add(index int, t tally.Tally, tokenRate float64) {
	o.indexes, o.peakTokenRate = append(o.indexes, index), max(o.peakTokenRate, tokenRate)
	o.sum.Add(t)
}

func (d *Deployment) periodOf(first, end int) (p period, isKnown bool) {
	p.Span = timespan.Span{From: d.m.Grid.Edges[first], To: d.m.Grid.Edges[end]}
	known := d.group.Known(p.Span)
	if known == 0 {
		return p, false
	}
	for i := first; i < end; i++ {
		p.rate += arrivalRate(d.m, d.group, i) * float64(d.group.Known(d.m.Grid.At(i))) / float64(known)
	}
	for _, r := range d.group.Replicas {
		p.replicas += float64(r.Known(p.Span)) / float64(known)
	}
	return p, true
}

// asked returns the demand of a question. A rate is one of usual requests, and keeps the shape of the day.
func (d demand) asked(q Question) demand {
	factor := cmp.Or(q.Traffic, 1)
	if q.Rate > 0 {
		factor = q.Rate / slices.MaxFunc(d.periods, func(a, b period) int { return cmp.Compare(a.rate, b.rate) }).rate
	}
	d.periods = slices.Clone(d.periods)
	for i := range d.periods {
		d.periods[i].clients = 0 // What is asked about arrives at random.
		if d.periods[i].rate *= factor; q.Rate > 0 {
			d.periods[i].workload = 0
		}
	}
	return d
}
