package measure

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A Measurement is everything read from one range of history.
type Measurement struct {
	// Grid has the steps of every time series, and Fine those in which peak and low throughput are taken.
	Grid, Fine timespan.Grid
	// Deployments are in order of model.
	Deployments []*Group
	Total       *Group
	// Unallocated holds the GPUs, or the parts of their time, that no deployment is known to have had.
	Unallocated []*GPU
	// Simulated says that some of the data came from the simulator.
	Simulated bool
	// Recorded says that all but the tokens came from recording rules. A replica then has only tokens.
	Recorded bool
	// Duplicates counts targets that were scraped more than once and counted once.
	Duplicates int
	// Silent holds the targets in the engines' jobs that never answered, and belong to no known deployment.
	Silent []*Replica
	// NotTold, unless empty, is why any signal is missing, for a source that is not Prometheus.
	NotTold Absence
	// OmitsCachedPrompts says that prompt tokens are only those that were computed, as in the log of a recent vLLM.
	OmitsCachedPrompts bool
	// Notes qualify the figures, as whole sentences.
	Notes []string
	// Warnings are the server's. If Partial, data may be missing from its answers.
	Warnings []string
	Partial  bool
}

// A Group is a deployment, one of its pools, or the total of all deployments.
type Group struct {
	// ID is empty for the total.
	deployment.ID
	// Role is that of a pool.
	Role deployment.Role
	// Pools holds a deployment's prefill and decode pools, or its only one.
	Pools []*Group
	Presence
	// Off is when it was meant to have no replica, or was starting after that.
	Off timespan.Spans
	// Patchy is the part of Bridged in which only some replicas' counters show
	// what they served. No rate can be taken there.
	Patchy timespan.Spans
	// Steps follows Measurement.Grid. Fine follows Measurement.Fine, and has only
	// the token counters and what Request.Watch needs.
	Steps, Fine []tally.Tally
	Replicas    []*Replica
	GPUs        []*GPU
	// GPUsJoined says that GPUs are this group's own, and not merely nobody else's.
	GPUsJoined bool
	// GPUsLacking says that the GPUs of only some replicas are known.
	GPUsLacking bool
	// Tap is nil if the group has none.
	Tap *figure.Sources

	timed, timedFine []figure.Step
}

// Presence tells apart the times when engines were seen, were down and were not
// watched. Its three sets do not overlap.
type Presence struct {
	// Scraped is when any replica's metrics were read.
	Scraped timespan.Spans
	// Bridged is when none was, but counters show what was served meanwhile.
	Bridged timespan.Spans
	// Down is when a replica's scrapes were failing, or when a group was meant to serve and could not.
	Down timespan.Spans
}

func (p Presence) plus(o Presence) Presence {
	scraped := p.Scraped.Plus(o.Scraped)
	bridged := p.Bridged.Plus(o.Bridged).Minus(scraped)
	return Presence{scraped, bridged, p.Down.Plus(o.Down).Minus(scraped).Minus(bridged)}
}

// Known returns the time within span in which counters are known: the time to
// divide their growth by.
func (p Presence) Known(span timespan.Span) time.Duration {
	return p.Scraped.Inside(span).Duration() + p.Bridged.Inside(span).Duration() + p.Down.Inside(span).Duration()
}

// A Replica is one pod or address that served a model, or was meant to.
type Replica struct {
	// Name is its pod's, or else its address.
	Name string
	// Labels are those of the scrape.
	Labels  model.LabelSet
	Dialect catalog.Dialect
	Role    deployment.Role
	// Revision tells its pod template from others, or is empty.
	Revision string
	// Engines is the number of its data-parallel engines.
	Engines int
	Presence
	// Starting is when its scrapes failed before it had ever answered.
	Starting timespan.Spans
	Restarts []model.Time
	Stalls   []Stall
	Total    tally.Tally
	// Steps follows Measurement.Grid.
	Steps *tally.Columns
	// Configurations are in order of time.
	Configurations []Configuration
	GPUs           []*GPU
	// Flags are those that it was last started with, less any that hold secrets. They are nil unless
	// the source tells them, as a log does.
	Flags engine.Flags
	// KVBytesPerGPU is the size of its KV cache, or 0 unless the source tells that too.
	KVBytesPerGPU float64

	// looksLike is the role that its labels or, failing those, its work suggest.
	looksLike  deployment.Role
	isLabelled bool
}

// A Configuration holds the values of catalog.Settings that a replica had from some time on.
type Configuration struct {
	Since    model.Time
	Settings model.LabelSet
}

// Settings returns the last values seen of catalog.Settings.
func (r *Replica) Settings() model.LabelSet {
	if len(r.Configurations) == 0 {
		return nil
	}
	return r.Configurations[len(r.Configurations)-1].Settings
}

// A Stall is a time in which one of a replica's engines held requests and made no progress.
type Stall struct {
	timespan.Span
	// Engine is its data-parallel rank, or empty.
	Engine string
}

// Stalled returns when any of the replica's engines was stalled.
func (r *Replica) Stalled() timespan.Spans {
	var spans []timespan.Span
	for _, stall := range r.Stalls {
		spans = append(spans, stall.Span)
	}
	return timespan.Join(spans, 0)
}

// Stalled returns when any of the group's engines was stalled.
func (g *Group) Stalled() (spans timespan.Spans) {
	for _, r := range g.Replicas {
		spans = spans.Plus(r.Stalled())
	}
	return spans
}

// A GPU is one card, however many exporters and pods report it, or the part of its time that an owner had it.
type GPU struct {
	catalog.GPUIdentity
	// Events are in order of time. Most GPUs have none.
	Events []GPUEvent
	// steps follows Measurement.Grid. So does held, the owner's share of each step, unless it is nil.
	steps []gpuReading
	held  []float32
}

// A gpuReading has a mean for each of catalog.GPUSignals, and the seconds that it stands for. A fleet has many.
type gpuReading struct {
	means   [len(catalog.GPUSignals)]float64
	seconds [len(catalog.GPUSignals)]float32
}

// Gauge returns the readings of a signal in a step. One with no seconds was not read.
func (g *GPU) Gauge(signal *catalog.Signal, step int) tally.Gauge {
	s := slices.Index(catalog.GPUSignals[:], signal)
	mean, seconds := g.steps[step].means[s], float64(g.steps[step].seconds[s])
	if g.held != nil {
		seconds *= float64(g.held[step])
	}
	return tally.Gauge{Integral: mean * seconds, Seconds: seconds, Max: mean}
}

// AddTo adds the readings of a step to t.
func (g *GPU) AddTo(t *tally.Tally, step int) {
	for _, signal := range catalog.GPUSignals {
		if gauge := g.Gauge(signal, step); gauge.Seconds > 0 {
			t.AddGauge(signal, gauge)
		}
	}
}
