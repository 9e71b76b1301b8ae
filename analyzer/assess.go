package analyzer

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
)

// assess scores a measurement.
func assess(m *measure.Measurement, cfg *config.Config) *Result {
	span := m.Grid.Span()
	r := &Result{
		Schema: Schema, Simulated: m.Simulated, Partial: m.Partial, GPUs: gpusOf(m),
		Range: Range{Start: span.From.Time().UTC(), End: span.To.Time().UTC(), StepSeconds: m.Grid.Step.Seconds(), PeakWindowSeconds: m.Fine.Step.Seconds()},
	}
	for _, edge := range m.Grid.Edges[1:] {
		r.Range.Times = append(r.Range.Times, edge.Time().UTC())
	}
	for _, g := range m.Models {
		r.Models = append(r.Models, Model{Name: g.Model, Scope: scopeOf(m, g, cfg.For(g.Model), cfg), Replicas: replicasOf(g, span), OwnObjectives: cfg.Models[g.Model] != nil})
	}
	objectives := cfg.Objectives
	if len(m.Models) == 1 {
		objectives = cfg.For(m.Models[0].Model)
	}
	r.Scope = scopeOf(m, m.Total, objectives, cfg)
	r.Range.Coverage = r.Coverage
	r.Warnings = warningsOf(m, cfg)
	return r
}

// timeSeries are the figures that a report follows over time, besides those of
// its objectives.
func timeSeries() []catalog.Figure {
	figures := []catalog.Figure{
		catalog.OutputTokens.Rate(), catalog.TotalThroughput, catalog.Requests.Rate(), catalog.RequestErrorRatio, catalog.RequestAbandonedRatio,
		catalog.CacheHitRatio, catalog.GPUCacheHitRatio, catalog.ExternalCacheHits, catalog.LMCacheOwnHitRatio,
		catalog.LMCacheEvictions.Total(), catalog.Preemptions.Total(), catalog.KVUsage.Mean(),
		catalog.RunningRequests.Mean(), catalog.WaitingRequests.Mean(),
		catalog.GPUUtilization.Mean(), catalog.GPUMemoryUtilization, catalog.GPUPower.Mean(),
	}
	for _, s := range latencies {
		figures = append(figures, s.Mean())
		for _, p := range catalog.Percentiles {
			figures = append(figures, s.Percentile(p))
		}
	}
	return figures
}

var latencies = []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E, catalog.QueueTime}

func scopeOf(m *measure.Measurement, g *measure.Group, objectives []slo.Objective, cfg *config.Config) Scope {
	w := window{m.Whole(g)}
	length, scraped, down := w.Span.Duration(), g.Scraped.Duration(), g.Down.Duration()
	s := Scope{
		State: w.state(), Coverage: float64(scraped) / float64(length),
		DownSeconds: down.Seconds(), UnmeasuredSeconds: (length - scraped - down).Seconds(),
		Objectives: []Outcome{}, Figures: map[string]slo.Estimate{}, Missing: map[string]measure.Absence{}, Series: map[string][]*slo.Estimate{},
		Tap: tapOf(g), GPUsFleetWide: !g.GPUsJoined && len(g.GPUs) > 0,
	}
	var judged []catalog.Figure
	for _, o := range objectives {
		s.Objectives, judged = append(s.Objectives, w.judge(o)), append(judged, o.Figure)
	}
	s.Score, s.priced = score(s.Objectives), cfg.GPUs.HourlyPrice > 0
	s.Cost, s.CostMissing = costOf(w.Window, cfg.GPUs.HourlyPrice)
	for _, f := range append(catalog.Figures(), judged...) {
		if value, absent := w.Figure(f); absent == "" {
			s.Figures[f.Name] = value
		} else {
			s.Missing[f.Name] = absent
		}
	}

	tiles := w.Tiles()
	for _, f := range append(timeSeries(), judged...) {
		if _, measured := s.Figures[f.Name]; !measured || s.Series[f.Name] != nil {
			continue
		}
		series := make([]*slo.Estimate, len(tiles))
		for i, tile := range tiles {
			if value, absent := tile.Figure(f); absent == "" {
				series[i] = &value
			} else if (f.Stat == catalog.Rate || f.Stat == catalog.TotalRate) && tile.DownShare() == 1 {
				series[i] = new(slo.Exactly(0))
			}
		}
		s.Series[f.Name] = series
	}
	return s
}

func (w window) state() State {
	t := &w.Sum
	switch {
	case w.DownShare() == 1:
		return Down
	case t.Counters[catalog.OutputTokens]+t.Counters[catalog.Requests]+t.Errors.Attempts+t.Histograms[catalog.TTFT].Count > 0,
		t.Gauges[catalog.RunningRequests].Max+t.Gauges[catalog.WaitingRequests].Max > 0:
		return Serving
	default:
		return Idle
	}
}

func replicasOf(g *measure.Group, span query.Span) []Replica {
	var all []Replica
	for _, r := range g.Replicas {
		replica := Replica{
			Labels: r.Labels, Engine: r.Dialect, Restarts: len(r.Restarts), Settings: r.Settings,
			Coverage: float64(r.Scraped.Duration()) / float64(span.Duration()), DownSeconds: r.Down.Duration().Seconds(),
		}
		if tokens, ok := r.Total.Counters[catalog.OutputTokens]; ok {
			replica.OutputTokens = &tokens
		}
		if n := len(g.Scraped); n > 0 {
			last := g.Scraped[n-1].To
			replica.current = len(r.Scraped.Plus(r.Down).Inside(query.Span{From: last.Add(-time.Minute), To: last})) > 0
		}
		all = append(all, replica)
	}
	slices.SortFunc(all, func(a, b Replica) int { return strings.Compare(a.Labels.String(), b.Labels.String()) })
	return all
}

func gpusOf(m *measure.Measurement) []GPU {
	all := []GPU{}
	utilization := slices.Index(catalog.GPUSignals[:], catalog.GPUUtilization)
	for _, g := range m.Total.GPUs {
		gpu := GPU{GPUIdentity: g.GPUIdentity, Figures: map[string]slo.Estimate{}, Utilization: make([]*float64, len(g.Tiles))}
		var sum tally.Tally
		for i := range g.Tiles {
			g.Tiles[i].AddTo(&sum)
			if busy := g.Tiles[i][utilization]; busy.Seconds > 0 {
				gpu.Utilization[i] = new(math.Round(busy.Mean()*1e4) / 1e4)
			}
		}
		w := measure.Window{M: m, Group: m.Total, Sum: sum}
		for _, f := range gpuFigures {
			if value, absent := w.Figure(f); absent == "" {
				gpu.Figures[f.Name] = value
			}
		}
		all = append(all, gpu)
	}
	return all
}

var gpuFigures = []catalog.Figure{
	catalog.GPUUtilization.Mean(), catalog.GPUMemoryUtilization, catalog.GPUPower.Mean(), catalog.GPUTemperature.Mean(),
}

func warningsOf(m *measure.Measurement, cfg *config.Config) []string {
	warnings := []string{}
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
	if reuse, _ := m.Whole(m.Total).Sum.Reuse(); reuse.Recounted {
		warnings = append(warnings, "The cache hit ratio is unreliable: far more tokens were looked up than sent, as waiting requests were counted again. Only its bounds hold.")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Models)) {
		if cfg.Prometheus.Selector.Text == "" && !slices.ContainsFunc(m.Models, func(g *measure.Group) bool { return g.Model == name }) {
			warnings = append(warnings, fmt.Sprintf("%s has objectives for the model %q, which has no series in this range.", cfg.Path, name))
		}
	}
	return warnings
}

// downReplicas names the replicas that were down for a twentieth of the range
// while others served.
func downReplicas(m *measure.Measurement) string {
	var names []string
	note := func(instance string, down query.Spans) {
		if d := down.Minus(m.Total.Down).Duration(); d >= m.Grid.Span().Duration()/20 {
			names = append(names, fmt.Sprintf("%s for %s", instance, report.Duration(d)))
		}
	}
	for _, r := range m.Total.Replicas {
		note(string(r.Labels[model.InstanceLabel]), r.Down)
	}
	for _, s := range m.Silent {
		note(s.Instance, s.Down)
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	return "Scrapes failed while other replicas served: " + report.List(slices.Compact(names), 5) + "."
}
