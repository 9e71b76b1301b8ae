package analyzer

import (
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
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
}

// ReplicaFigures are those that a report gives for each replica.
var ReplicaFigures = []figure.Figure{
	figure.Total(catalog.Requests), figure.ErrorRatio, figure.Mean(catalog.TTFT), figure.Mean(catalog.ITL),
	figure.Mean(catalog.WaitingRequests), figure.Mean(catalog.KVUsage), figure.CacheHitRatio,
}

func replicasOf(g *measure.Group, span timespan.Span) (all []Replica) {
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
		for _, gpu := range r.GPUs {
			replica.GPUs = append(replica.GPUs, gpu.GPUIdentity)
		}
		all = append(all, replica)
	}
	return all
}
