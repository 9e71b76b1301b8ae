package planning

import (
	"cmp"
	"math"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/slo"
)

// outlook forecasts some replicas under a demand.
func (p planner) outlook(r replica, d demand, replicas int) (Outlook, error) {
	peak := r.hardest(d.periods)
	w := d.workloads[peak.workload]
	o := Outlook{
		Mix: d.workloads[0].mix(), Capacity: r.capacities[0], FloorReason: r.floorReason, GPUsPerReplica: r.gpus,
		PeakRate: peak.rate, PeakMix: w.mix(), Replicas: replicas, Unreachable: r.unreachable(d),
	}
	w.Streams = int(math.Ceil(peak.clients / float64(replicas*p.EnginesPerReplica)))
	f, err := p.serve(r, w, peak.rate/float64(replicas))
	if err != nil {
		return o, err
	}
	o.Figures, o.Verdict = p.figuresOf(f, replicas), f.Judge(p.objectives)
	const keepingUp = 0.95
	served := o.Figures[figure.Rate(catalog.Requests).Name].Value
	fallsBehind := w.Streams == 0 && served < keepingUp*peak.rate
	if o.Overloaded = fallsBehind && r.load(peak) > float64(replicas); o.Overloaded {
		o.Verdict = slo.Missed
		for _, of := range Figures(p.objectives) {
			if of.Signal == catalog.TTFT || of.Signal == catalog.E2E || of.Signal == catalog.QueueTime {
				delete(o.Figures, of.Name) // They would only tell how long the model was run.
			}
		}
	}
	if !math.IsInf(r.load(peak), 0) {
		o.NeededRange = new(r.needed(peak))
		// A closed loop sends no more than is served, so its rate never asks for the replica that it lacks.
		if more := float64(replicas + 1); w.Streams > 0 && o.Verdict == slo.Missed {
			n := o.NeededRange
			n.Value, n.Low, n.High = max(n.Value, more), max(n.Low, more), max(n.High, more)
		}
		o.ReplicasNeeded = new(int(o.NeededRange.Value))
		o.Hours, o.Schedule = p.schedule(r, d)
	}
	return o, nil
}

func (r replica) unreachable(d demand) (all []Unreachable) {
	for i, names := range r.waived {
		u := Unreachable{Objectives: names, Mix: d.workloads[i].mix()}
		for _, p := range d.periods {
			if p.workload == i {
				u.Seconds += p.Duration().Seconds()
			}
		}
		if len(names) > 0 && u.Seconds > 0 {
			all = append(all, u)
		}
	}
	return all
}

// serve forecasts one engine of a replica that gets a rate of some requests, unless those come from a closed loop.
func (p planner) serve(r replica, w workload, rate float64) (*forecast.Forecast, error) {
	if w.Streams == 0 {
		w.Rate = rate / float64(p.EnginesPerReplica)
	}
	return p.modelOf(w).Forecast(w.limit(r.engine), w.Traffic)
}

// Figures lists those that a forecast gives: the ones of some objectives, and then the usual ones.
func Figures(objectives []slo.Objective) (all []figure.Figure) {
	for _, o := range objectives {
		all = append(all, o.Figure)
	}
	for _, f := range []figure.Figure{
		figure.Percentile(catalog.TTFT, 95), figure.Percentile(catalog.ITL, 95), figure.Mean(catalog.TTFT), figure.Mean(catalog.ITL),
		figure.Mean(catalog.E2E), figure.Mean(catalog.RunningRequests), figure.Rate(catalog.Requests), figure.Throughput,
	} {
		if !slices.Contains(all, f) {
			all = append(all, f)
		}
	}
	return all
}

// figuresOf returns those of some replicas from the forecast of one engine.
func (p planner) figuresOf(f *forecast.Forecast, replicas int) map[string]forecast.Range {
	figures := map[string]forecast.Range{}
	for _, of := range Figures(p.objectives) {
		value, isGiven := f.Figure(of)
		if !of.IsLatency() {
			value = scaled(value, float64(replicas*p.EnginesPerReplica))
		}
		if isGiven {
			figures[of.Name] = value
		}
	}
	return figures
}

// curve forecasts a replica up to its capacity. If it has none, it does so up to the highest rate that was seen.
func (p planner) curve(r replica) (levels []Level) {
	seen := p.samples()
	highest := cmp.Or(r.capacities[0].Rate.Value, seen[len(seen)-1].Rate)
	for _, share := range []float64{0.1, 0.4, 0.7, 0.85, 1} {
		// A rate that is refused has no point.
		if f, err := p.serve(r, r.workloads[0], share*highest); err == nil {
			levels = append(levels, Level{share * highest, p.figuresOf(f, 1)})
		}
	}
	return levels
}

// samples returns the latencies that were measured, in order of rate.
func (p planner) samples() (samples []Sample) {
	for i := range p.bins {
		s := Sample{Rate: p.bins[i].rate() * float64(p.EnginesPerReplica), Figures: map[string]figure.Estimate{}}
		for _, f := range slices.DeleteFunc(Figures(p.objectives), func(f figure.Figure) bool { return !f.IsLatency() }) {
			if value, err := f.OfTally(&p.bins[i].Tally); err == nil {
				s.Figures[f.Name] = value
			}
		}
		samples = append(samples, s)
	}
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Compare(a.Rate, b.Rate) })
	return samples
}
