package measure

import (
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// A Measurement is everything read from one range of history.
type Measurement struct {
	// Grid has the tiles of every time series, and Fine the windows in which
	// peak and low throughput are taken.
	Grid, Fine query.Grid
	Total      *Group
	// Models are in order of name.
	Models []*Group
	// Simulated says that some of the data came from the simulator.
	Simulated bool
	// Recorded says that all but the tokens came from recording rules. A
	// replica's Total then has only tokens.
	Recorded bool
	// Duplicates counts targets that were scraped more than once and counted once.
	Duplicates int
	Silent     []Silent
	// Warnings are the server's. If Partial, data may be missing from its answers.
	Warnings []string
	Partial  bool
}

// Silent is a target in an engines' job that never answered a scrape.
type Silent struct {
	Instance string
	// Models are those of the engines beside it.
	Models []string
	Down   query.Spans
}

// A Group is one model, or all of them.
type Group struct {
	// Model is empty for the total, and for engines that name no model.
	Model string
	Presence
	// Patchy is the part of Bridged in which only some replicas' counters show
	// what they served. No rate can be taken there.
	Patchy query.Spans
	// Tiles follows Measurement.Grid. Fine follows Measurement.Fine and has
	// only the token counters and what Request.Watch needs.
	Tiles, Fine []tally.Tally
	Replicas    []*Replica
	GPUs        []*GPU
	// GPUsJoined says that GPUs are this group's own and not the whole fleet's.
	GPUsJoined bool
	// GPUsLacking says that the exporters' claims show replicas whose GPUs were not read.
	GPUsLacking bool
	// Tap is nil if the group has none.
	Tap *Tap
}

// Presence tells apart the times when engines were seen, were down and were not
// watched. Its three sets do not overlap.
type Presence struct {
	// Scraped is when any replica's metrics were read.
	Scraped query.Spans
	// Bridged is when none was, but counters show what was served meanwhile.
	Bridged query.Spans
	// Down is when no replica served and scrapes were failing.
	Down query.Spans
}

func (p Presence) plus(o Presence) Presence {
	scraped := p.Scraped.Plus(o.Scraped)
	bridged := p.Bridged.Plus(o.Bridged).Minus(scraped)
	return Presence{scraped, bridged, p.Down.Plus(o.Down).Minus(scraped).Minus(bridged)}
}

// Known returns the time within span in which counters are known: the time to
// divide their growth by.
func (p Presence) Known(span query.Span) time.Duration {
	return p.Scraped.Inside(span).Duration() + p.Bridged.Inside(span).Duration() + p.Down.Inside(span).Duration()
}

// A Replica is one process serving one model.
type Replica struct {
	Model string
	// Labels are those of the scrape.
	Labels  model.LabelSet
	Dialect catalog.Dialect
	Presence
	Restarts []model.Time
	Total    tally.Tally
	// Tiles follows Measurement.Grid in a close-up, and is otherwise nil.
	Tiles []tally.Tally
	// Settings holds the last values seen of catalog.Settings.
	Settings model.LabelSet
}

// A GPU is one card, however many exporters and pods report it.
type GPU struct {
	catalog.GPUIdentity
	// Tiles follows Measurement.Grid.
	Tiles []GPUReading
	// Events are in order of time. Most GPUs have none.
	Events []GPUEvent
	// join is the value of Request.GPULabel on the series behind Tiles.
	join model.LabelValue
}

// A GPUReading holds a gauge for each of catalog.GPUSignals. One with no
// seconds was not read. A fleet has many, so this is not a Tally.
type GPUReading [len(catalog.GPUSignals)]tally.Gauge

// AddTo adds the reading to t.
func (g *GPUReading) AddTo(t *tally.Tally) {
	for i, gauge := range g {
		if gauge.Seconds > 0 {
			t.AddGauge(catalog.GPUSignals[i], gauge)
		}
	}
}
