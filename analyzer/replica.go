package analyzer

import (
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A Replica is one pod or address that served a model, or was meant to.
type Replica struct {
	// Name is its pod's, or else its address.
	Name     string          `json:"name"`
	Labels   model.LabelSet  `json:"labels"`
	Engine   catalog.Dialect `json:"engine"`
	Role     deployment.Role `json:"role,omitempty"`
	Revision string          `json:"revision,omitempty"`
	// Current says that it was still a target when its deployment last had one.
	Current  bool    `json:"current"`
	Coverage float64 `json:"coverage"`
	// DownSeconds is the time for which its scrapes failed after it had served, and StartingSeconds before.
	DownSeconds     float64 `json:"down_seconds"`
	StartingSeconds float64 `json:"starting_seconds,omitempty"`
	StalledSeconds  float64 `json:"stalled_seconds,omitempty"`
	Restarts        int     `json:"restarts"`
	// OutputTokens is nil if the replica did not export it.
	OutputTokens *float64                   `json:"output_tokens,omitempty"`
	Figures      map[string]figure.Estimate `json:"figures"`
	Settings     model.LabelSet             `json:"settings,omitempty"`
	GPUs         []catalog.GPUIdentity      `json:"gpus,omitempty"`
	// IsDown and IsStalled say how it was at the end of the range.
	IsDown, IsStalled bool `json:"-"`

	grid     timespan.Grid
	steps    *tally.Columns
	presence measure.Presence
}

// ReplicaSeries are the figures that a replica's Series has. A replica keeps no buckets, and so no percentiles.
var ReplicaSeries = []figure.Figure{
	figure.Rate(catalog.OutputTokens), figure.ErrorRatio, figure.Mean(catalog.TTFT), figure.Mean(catalog.ITL),
	figure.Mean(catalog.WaitingRequests), figure.Mean(catalog.KVUsage),
}

// Series is like Scope.Series. It is computed when it is asked for, as few of a fleet's replicas are ever charted.
func (r *Replica) Series() map[string][]*figure.Estimate {
	if r.steps == nil {
		return nil
	}
	all := map[string][]*figure.Estimate{}
	for _, f := range ReplicaSeries {
		all[f.Name] = make([]*figure.Estimate, r.grid.Len())
	}
	for i := range r.grid.Len() {
		span := r.grid.At(i)
		scraped := r.presence.Scraped.Inside(span).Duration()
		if scraped == 0 {
			continue
		}
		counts := figure.Counts{Tally: r.steps.Sum(i)}
		counts.Steps = []figure.Step{{Tally: &counts.Tally, Length: span.Duration(), Scraped: scraped, Known: r.presence.Known(span)}}
		for _, f := range ReplicaSeries {
			if value, err := f.Of(&counts); err == nil {
				all[f.Name][i] = &value
			}
		}
	}
	return all
}

// ReplicaFigures are those that a report gives for each replica.
var ReplicaFigures = []figure.Figure{
	figure.Total(catalog.Requests), figure.ErrorRatio, figure.Mean(catalog.TTFT), figure.Mean(catalog.ITL),
	figure.Mean(catalog.WaitingRequests), figure.Mean(catalog.KVUsage), figure.CacheHitRatio,
}

func replicasOf(g *measure.Group, grid timespan.Grid) (all []Replica) {
	span := grid.Whole()
	watched := func(r *measure.Replica) timespan.Spans { return r.Scraped.Plus(r.Down).Plus(r.Starting) }
	var last model.Time
	for _, r := range g.Replicas {
		if spans := watched(r); len(spans) > 0 {
			last = max(last, spans[len(spans)-1].To)
		}
	}
	for _, r := range g.Replicas {
		replica := Replica{
			Name: r.Name, Labels: r.Labels, Engine: r.Dialect, Role: r.Role, Revision: r.Revision, Restarts: len(r.Restarts), Settings: r.Settings(),
			Current:  len(watched(r).Inside(timespan.Span{From: last.Add(-time.Minute), To: last})) > 0,
			Coverage: float64(r.Scraped.Duration()) / float64(span.Duration()), DownSeconds: r.Down.Duration().Seconds(),
			StartingSeconds: r.Starting.Duration().Seconds(), StalledSeconds: r.Stalled().Duration().Seconds(), Figures: map[string]figure.Estimate{},
			GPUs: identitiesOf(r.GPUs), IsDown: holdsAtEnd(r.Down, span), IsStalled: holdsAtEnd(r.Stalled(), span),
			grid: grid, steps: r.Steps, presence: r.Presence,
		}
		if tokens, ok := r.Total.Counters[catalog.OutputTokens]; ok {
			replica.OutputTokens = &tokens
		}
		counts := figure.Counts{Tally: r.Total, Steps: []figure.Step{{Tally: &r.Total, Scraped: r.Scraped.Duration()}}}
		for _, f := range ReplicaFigures {
			if value, err := f.Of(&counts); err == nil {
				replica.Figures[f.Name] = value
			}
		}
		all = append(all, replica)
	}
	return all
}
