package sim

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// The jobs of a scenario's targets. Each replica has one target in each.
const (
	EngineJob = "vllm"
	GPUJob    = "dcgm"
)

// A Scrape is one target at one moment.
type Scrape struct {
	Time                time.Time
	Host, Job, Instance string
	Up                  bool
	// Gatherer gives the target's page, which is empty if it is down. It is
	// valid only during the callback, and a page not asked for is not built.
	Gatherer prometheus.Gatherer
	// GPUs are the readings behind a page of [GPUJob].
	GPUs []GPUReading
}

// Play runs s on a virtual clock and returns what happened. It calls scrape for
// every target at every scrape interval, in order of time and from the calling
// goroutine. It stops at scrape's first error or when ctx ends.
func Play(ctx context.Context, s Scenario, scrape func(Scrape) error) (Truth, error) {
	if err := s.validate(); err != nil {
		return Truth{}, fmt.Errorf("invalid scenario: %w", err)
	}
	f := newFleet(s)
	for t := time.Duration(0); t <= s.Duration; t += s.ScrapeInterval {
		if err := ctx.Err(); err != nil {
			return Truth{}, err
		}
		f.advance(t)
		for _, h := range f.hosts {
			for _, target := range h.scrapes(s.Start.Add(t)) {
				if err := scrape(target); err != nil {
					return Truth{}, err
				}
			}
		}
	}
	return f.finish(), nil
}

// A fleet is a scenario in play.
type fleet struct {
	Scenario
	ledger   *ledger
	hosts    []*host
	sources  []*source
	switches []time.Duration // Coming moments at which an engine or a GPU fault may start or stop.
	errorRNG *rand.Rand
	turn     int // The host that took the last request.
	repeats  int // How many more it takes before the next host does.
}

func newFleet(s Scenario) *fleet {
	f := &fleet{
		Scenario: s,
		ledger:   newLedger(),
		switches: []time.Duration{0},
		errorRNG: rand.New(rand.NewPCG(s.Seed, math.MaxUint64)),
	}
	for _, r := range s.Replicas {
		f.hosts = append(f.hosts, &host{Replica: r, ledger: f.ledger, meter: newGPUMeter(r, s.GPUFaults)})
	}
	load := s.Load
	if load == nil {
		load = ConstantLoad(0)
	}
	f.sources = []*source{newSource(s.Seed, 0, Window{For: s.Duration}, load, s.Workload)}
	for i, surge := range s.Surges {
		f.sources = append(f.sources, newSource(s.Seed, uint32(i+1), surge.Window, ConstantLoad(surge.Rate), surge.Workload))
	}
	for _, o := range s.Outages {
		f.switches = append(f.switches, o.From, o.end())
	}
	for _, fault := range s.GPUFaults {
		f.switches = append(f.switches, fault.From, fault.end())
	}
	slices.Sort(f.switches)
	f.switches = append(f.switches, never)
	return f
}

// advance plays everything up to and including t.
func (f *fleet) advance(t time.Duration) {
	for {
		src := slices.MinFunc(f.sources, func(a, b *source) int { return cmp.Compare(a.next, b.next) })
		switch at := min(f.switches[0], src.next); {
		case at > t:
			for _, h := range f.hosts {
				h.advance(t)
			}
			return
		case at == f.switches[0]:
			f.switchEngines(at)
			f.switches = f.switches[1:]
		default:
			f.arrive(src)
			src.advance()
		}
	}
}

// switchEngines stops the engines that have an outage at t and starts the rest,
// at the speed of their slowest GPU.
func (f *fleet) switchEngines(t time.Duration) {
	for _, h := range f.hosts {
		h.advance(t)
		h.meter.book(t, h.busy)
		if slices.ContainsFunc(f.Outages, func(o Outage) bool { return o.Host == h.Host && o.contains(t) }) {
			f.ledger.totals.Dropped += h.stop()
		} else if h.engine == nil {
			h.engine = newEngine(h.Config, f.Start.Add(t))
		}
		if h.engine != nil {
			h.engine.slowDown(slices.Max(h.meter.slowdowns(t)), h.CPUWait)
		}
	}
}

// arrive delivers the request that src has due.
func (f *fleet) arrive(src *source) {
	h := f.nextHost()
	// The request is drawn even if it is lost, so that a fault leaves later
	// traffic as it was.
	r := src.workload.draw(src.rng, src.id, h.Config)
	switch {
	case h.engine == nil:
		f.ledger.totals.Dropped++
	case f.fails(src.next):
		f.ledger.totals.Errors++
		h.engine.metrics.recordResponse(chatRoute, http.StatusInternalServerError, 0)
	default:
		h.advance(src.next)
		h.engine.add(r, src.next)
	}
}

// nextHost returns the next host that is up, or any host if none is.
func (f *fleet) nextHost() *host {
	if f.repeats > 0 && f.hosts[f.turn].engine != nil {
		f.repeats--
		return f.hosts[f.turn]
	}
	for range f.hosts {
		if f.turn = (f.turn + 1) % len(f.hosts); f.hosts[f.turn].engine != nil {
			break
		}
	}
	f.repeats = f.hosts[f.turn].ExtraTurns
	return f.hosts[f.turn]
}

func (f *fleet) fails(t time.Duration) bool {
	return slices.ContainsFunc(f.ErrorBursts, func(b ErrorBurst) bool { return b.contains(t) && f.errorRNG.Float64() < b.Share })
}

// finish closes the books after the last scrape.
func (f *fleet) finish() Truth {
	var gpus, busySeconds float64
	for _, h := range f.hosts {
		f.ledger.totals.Unfinished += h.stop()
		gpus += float64(h.Config.TensorParallelSize)
		for _, g := range h.meter.gpus {
			busySeconds += g.busy.Seconds()
		}
	}
	f.ledger.totals.GPUBusy = busySeconds / gpus / f.Duration.Seconds()
	return f.ledger.truth()
}
