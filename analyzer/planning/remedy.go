package planning

import (
	"math"
	"slices"
	"strconv"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/slo"
)

// Remedies returns what changes would have done to a window that missed a latency objective. The first is the
// advised one. If that is not enough, the second is the cheapest that is. It returns none if the model cannot
// be trusted there: it must reproduce the trouble from the window's traffic before it is asked to cure it.
func (d *Deployment) Remedies(w *measure.Window, advised engine.Change, objectives []slo.Objective) []forecast.Remedy {
	worst, measured, isMissed := worstMiss(w, objectives)
	if !isMissed {
		return nil
	}
	mean, traffic := figure.Mean(worst.Figure.Signal), firstPart(d.TrafficOf(w), d.Server.Engines)
	seen, absent := w.Figure(mean)
	if absent != "" {
		return nil
	}
	matched := *d
	matched.Model = d.Model.Matched(oneEngine(d.Server), traffic.Times(1/float64(d.Server.Engines)), mean, seen.Value)
	replay := replay{&matched, worst.Figure, measured, objectives, traffic}
	if !replay.reproduces(mean, seen.Value) {
		return nil
	}
	first, isModelled := replay.with(advised)
	if !isModelled {
		return nil
	}
	if first.Meets {
		return []forecast.Remedy{first}
	}
	for _, c := range d.candidates() {
		if c.Setting == advised.Setting && c.Proposed == advised.Proposed || !replay.isCuredBy(c) {
			continue
		}
		if other, isModelled := replay.with(c); isModelled {
			return []forecast.Remedy{first, other}
		}
	}
	return []forecast.Remedy{first}
}

// worstMiss returns the latency objective that a window missed by the largest multiple.
func worstMiss(w *measure.Window, objectives []slo.Objective) (worst slo.Objective, measured figure.Estimate, isMissed bool) {
	for _, o := range objectives {
		value, verdict, _ := o.Evaluate(&w.Counts)
		isWorse := !isMissed || value.Value/o.Target > measured.Value/worst.Target
		if o.Figure.IsLatency() && o.Comparison == slo.AtMost && verdict == slo.Missed && isWorse {
			worst, measured, isMissed = o, value, true
		}
	}
	return worst, measured, isMissed
}

// firstPart cuts traffic short once an engine has had enough requests to show its trouble.
func firstPart(t forecast.Traffic, engines int) forecast.Traffic {
	const mostRequests = 20_000
	var requests float64
	for i, p := range t.Phases {
		if requests += p.Rate * p.Length.Seconds() / float64(engines); requests > mostRequests {
			t.Phases = t.Phases[:max(i, 1)]
			break
		}
	}
	return t
}

// A replay is a window's traffic, to be served by the model.
type replay struct {
	*Deployment
	figure     figure.Figure
	measured   figure.Estimate
	objectives []slo.Objective
	traffic    forecast.Traffic
}

func (r replay) on(s forecast.Server) (*forecast.Forecast, error) {
	return r.Model.Forecast(oneEngine(s), r.traffic.Times(1/float64(s.Engines)))
}

// reproduces reports whether the model misses the objectives too, with about the window's mean latency.
func (r replay) reproduces(mean figure.Figure, seen float64) bool {
	const about = 2
	f, err := r.on(r.Server)
	if err != nil || f.LikelyMeets(r.objectives) {
		return false
	}
	got, isGiven := f.Figure(mean)
	return isGiven && got.Low/about <= seen && seen <= got.High*about
}

func (r replay) changed(c engine.Change) (forecast.Server, error) {
	s, err := r.Server.With(c, r.Model.Hardware)
	if c.Setting == "replicas" {
		s.Engines *= r.EnginesPerReplica
	}
	return s, err
}

func (r replay) isCuredBy(c engine.Change) bool {
	s, err := r.changed(c)
	return err == nil && r.Model.LikelyMeets(oneEngine(s), r.traffic.Times(1/float64(s.Engines)), r.objectives)
}

func (r replay) with(c engine.Change) (_ forecast.Remedy, isModelled bool) {
	s, err := r.changed(c)
	if err != nil {
		return forecast.Remedy{}, false
	}
	f, err := r.on(s)
	if err != nil {
		return forecast.Remedy{}, false
	}
	would, isGiven := f.Figure(r.figure)
	return forecast.Remedy{Change: c, Figure: r.figure, Measured: r.measured, Would: would, Meets: f.LikelyMeets(r.objectives), Check: r.Model.Check}, isGiven
}

// candidates lists changes in order of cost: those that are free, one that costs quality, and then more GPUs.
func (d *Deployment) candidates() (all []engine.Change) {
	add := func(setting string, current int, multiples ...float64) {
		for _, multiple := range multiples {
			proposed := strconv.Itoa(int(math.Ceil(float64(current) * multiple)))
			if c := (engine.Change{Setting: setting, Current: strconv.Itoa(current), Proposed: proposed}); !slices.Contains(all, c) {
				all = append(all, c)
			}
		}
	}
	s := d.Server
	if seen := d.m.Whole(d.group).Gauges[catalog.RunningRequests].Max; seen >= float64(s.MaxSequences) {
		add("--max-num-seqs", s.MaxSequences, 2, 8)
	}
	add("--max-num-batched-tokens", s.MaxBatchedTokens, 4, 0.25)
	if s.KnowsKVSize() && s.MemoryShare > 0 && s.MemoryShare < engine.DefaultMemoryShare {
		all = append(all, engine.Change{Setting: "--gpu-memory-utilization", Proposed: strconv.FormatFloat(engine.DefaultMemoryShare, 'f', -1, 64)})
	}
	if s.KnowsKVSize() && !s.HasByteKV {
		all = append(all, engine.Change{Setting: "--kv-cache-dtype", Proposed: "fp8"})
	}
	add("replicas", d.Replicas(), 1.25, 1.5, 2, 3, 4, 6)
	return all
}
