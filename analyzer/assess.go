package analyzer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// assess scores a measurement.
func assess(m *measure.Measurement, cfg *config.Config) *Result {
	span := m.Grid.Whole()
	r := &Result{
		Schema: Schema, Simulated: m.Simulated, Partial: m.Partial, GPUs: gpusOf(m), Changes: changes.Find(m),
		Range: Range{Start: span.From.Time().UTC(), End: span.To.Time().UTC(), StepSeconds: m.Grid.Step.Seconds(), PeakWindowSeconds: m.Fine.Step.Seconds()},
	}
	for _, edge := range m.Grid.Edges[1:] {
		r.Range.Times = append(r.Range.Times, edge.Time().UTC())
	}
	for _, g := range m.Deployments {
		hasOwn := slices.ContainsFunc(cfg.Overrides, func(o config.Override) bool { return len(o.Edits) > 0 && o.Match.Matches(g.Series()) })
		r.Models = append(r.Models, Model{
			Name: g.Model, Labels: g.Labels, Scope: scopeOf(m, g, cfg.For(g.ID), cfg), Replicas: replicasOf(g, m.Grid), OwnObjectives: hasOwn,
			GPUs: identitiesOf(g.GPUs), Warnings: append(warningsOf(m.Of(g)), unfitWarnings(m.Of(g), cfg)...),
		})
	}
	worst := slices.MinFunc(r.Models, WorstFirst)
	r.Scope = scopeOf(m, m.Total, cfg.For(worst.ID()), cfg)
	r.Worst, r.Score, r.State, r.Objectives = worst.ID(), worst.Score, worst.State, worst.Objectives
	for _, other := range r.Models {
		if other.Score != nil && (r.Score == nil || *other.Score < *r.Score) {
			r.Score = other.Score
		}
	}
	r.Range.Coverage = r.Coverage
	r.Warnings = append(warningsOf(m), append(unusedOverrides(m, cfg), unfitWarnings(m, cfg)...)...)
	return r
}

// WorstFirst orders deployments: those that are broken now, and then by score.
func WorstFirst(a, b Model) int {
	rank := func(m Model) float64 {
		if m.State.IsBroken() {
			return float64(slices.Index([]State{Down, Stalled}, m.State) - 2)
		}
		return *cmp.Or(m.Score, new(100.0))
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(Count(b.Objectives, slo.Missed), Count(a.Objectives, slo.Missed)))
}

// TimeSeries are the figures that a report follows over time, besides those of
// its objectives.
func TimeSeries() []figure.Figure {
	figures := []figure.Figure{
		figure.Rate(catalog.OutputTokens), figure.TotalThroughput, figure.Rate(catalog.Requests), figure.ErrorRatio, figure.AbandonedRatio,
		figure.CacheHitRatio, figure.GPUCacheHitRatio, figure.ExternalCacheHitRatio, figure.LMCacheHitRatio,
		figure.Total(catalog.LMCacheEvictions), figure.Total(catalog.Preemptions), figure.Mean(catalog.KVUsage),
		figure.Mean(catalog.RunningRequests), figure.Mean(catalog.WaitingRequests),
		figure.Mean(catalog.GPUUtilization), figure.GPUMemoryUtilization, figure.Mean(catalog.GPUPower),
	}
	for _, s := range Latencies {
		figures = append(figures, figure.Mean(s))
		for _, p := range figure.Percentiles {
			figures = append(figures, figure.Percentile(s, p))
		}
	}
	return figures
}

// Latencies are those that a report shows.
var Latencies = []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E, catalog.QueueTime}

func scopeOf(m *measure.Measurement, g *measure.Group, objectives []slo.Objective, cfg *config.Config) Scope {
	w := m.Whole(g)
	length, scraped, down := w.Span.Duration(), g.Scraped.Duration(), g.Down.Duration()
	s := Scope{
		State: stateOf(w), Coverage: float64(scraped) / float64(length),
		DownSeconds: down.Seconds(), OffSeconds: g.Off.Duration().Seconds(), UnmeasuredSeconds: (length - scraped - down - g.Off.Duration()).Seconds(),
		Objectives: outcomesOf(w, objectives), Figures: map[string]figure.Estimate{}, Missing: map[string]measure.Absence{}, Series: map[string][]*figure.Estimate{},
		Tap: tapOf(g), GPUsFleetWide: !g.GPUsJoined && len(g.GPUs) > 0,
	}
	var judged []figure.Figure
	for _, o := range objectives {
		judged = append(judged, o.Figure)
	}
	s.Score, s.Priced = scoreOf(s.Objectives), cfg.GPUs.HourlyPrice > 0
	s.Cost, s.CostMissing = costOf(w, cfg.GPUs.HourlyPrice)
	for _, f := range append(figure.All(), judged...) {
		if value, absent := w.Figure(f); absent == "" {
			s.Figures[f.Name] = value
		} else {
			s.Missing[f.Name] = absent
		}
	}

	steps := w.EachStep()
	for _, f := range append(TimeSeries(), judged...) {
		if _, measured := s.Figures[f.Name]; !measured || s.Series[f.Name] != nil {
			continue
		}
		series := make([]*figure.Estimate, len(steps))
		for i, step := range steps {
			if value, absent := step.Figure(f); absent == "" {
				series[i] = &value
			}
		}
		s.Series[f.Name] = series
	}
	return s
}

// endOf returns the last moments of a range. The last scrape, or the last whole step of a stall, ends a little before it does.
func endOf(span timespan.Span) timespan.Span {
	return timespan.Span{From: span.To.Add(-scrapeLag), To: span.To}
}

func holdsAtEnd(spans timespan.Spans, span timespan.Span) bool {
	return spans.Inside(endOf(span)).Duration() > 0
}

func stateOf(w *measure.Window) State {
	now := endOf(w.Span)
	holds := func(spans timespan.Spans) bool { return holdsAtEnd(spans, w.Span) }
	switch g := w.Group; {
	case holds(g.Down):
		return Down
	case holds(g.Stalled()):
		return Stalled
	case holds(g.Off):
		return Off
	case len(g.Scraped) > 0 && len(g.Scraped.Inside(now.Widen(5*time.Minute))) == 0:
		return Absent
	case hasTraffic(&w.Tally):
		return Serving
	default:
		return Idle
	}
}

func gpusOf(m *measure.Measurement) []GPU {
	all := []GPU{}
	for _, g := range m.Total.GPUs {
		gpu := GPU{GPUIdentity: g.GPUIdentity, Figures: map[string]figure.Estimate{}, Utilization: make([]*float64, m.Grid.Len())}
		var sum tally.Tally
		for i := range m.Grid.Len() {
			g.AddTo(&sum, i)
			if busy := g.Gauge(catalog.GPUUtilization, i); busy.Seconds > 0 {
				gpu.Utilization[i] = new(math.Round(busy.Mean()*1e4) / 1e4)
			}
		}
		for _, f := range GPUFigures {
			if value, err := f.OfTally(&sum); err == nil {
				gpu.Figures[f.Name] = value
			}
		}
		all = append(all, gpu)
	}
	return all
}

// GPUFigures are those that a report gives for each GPU.
var GPUFigures = []figure.Figure{
	figure.Mean(catalog.GPUUtilization), figure.GPUMemoryUtilization, figure.Mean(catalog.GPUPower), figure.Mean(catalog.GPUTemperature),
}

func warningsOf(m *measure.Measurement) []string {
	warnings := append([]string{}, m.Notes...)
	for _, w := range m.Warnings {
		warnings = append(warnings, "The server warns: "+w)
	}
	if m.Partial {
		warnings = append(warnings, "The server's answers may be partial, so no objective is judged.")
	}
	if down := downReplicas(m); down != "" {
		warnings = append(warnings, down)
	}
	if m.Duplicates > 0 {
		warnings = append(warnings, fmt.Sprintf("%s scraped more than once and counted once.", report.Plural(m.Duplicates, "target")))
	}
	if reuse, _ := figure.ReuseOf(&m.Whole(m.Total).Tally); reuse.Recounted {
		warnings = append(warnings, "The cache hit ratio is unreliable: far more tokens were looked up than sent, as waiting requests were counted again. Only its bounds hold.")
	}
	return warnings
}

func unusedOverrides(m *measure.Measurement, cfg *config.Config) (warnings []string) {
	for _, o := range cfg.Overrides {
		isUsed := slices.ContainsFunc(m.Deployments, func(g *measure.Group) bool { return o.Match.Matches(g.Series()) })
		if cfg.Prometheus.Selector.Text == "" && !isUsed {
			warnings = append(warnings, fmt.Sprintf("%s has objectives for %s, which has no series in this range.", cfg.Path, o.Match))
		}
	}
	return warnings
}

// downReplicas names the replicas that were down for a twentieth of the range
// while others served.
func downReplicas(m *measure.Measurement) string {
	var names []string
	note := func(r *measure.Replica, outages timespan.Spans) {
		down := r.Down
		if len(r.Scraped) == 0 {
			down = down.Plus(r.Starting)
		}
		if d := down.Minus(outages).Duration(); d >= m.Grid.Whole().Duration()/20 {
			names = append(names, fmt.Sprintf("%s for %s", r.Name, report.Duration(d)))
		}
	}
	for _, d := range m.Deployments {
		for _, r := range d.Replicas {
			note(r, d.Down)
		}
	}
	for _, r := range m.Silent {
		note(r, m.Total.Down)
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return "Scrapes failed while other replicas served: " + report.List(slices.Compact(names), 5) + "."
}
