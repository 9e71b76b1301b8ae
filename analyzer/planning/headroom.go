package planning

import (
	"gpubooster/internal/forecast"
	"gpubooster/internal/slo"
)

// Headroom is a forecast of how much more a replica could take than it had at the peak.
type Headroom struct {
	// Capacity is that of one replica for the usual requests.
	Capacity forecast.Capacity `json:"replica_capacity"`
	// PeakRate is measured: the most requests a second that came for each serving replica.
	PeakRate float64        `json:"peak_requests_per_second"`
	Check    forecast.Check `json:"check"`
}

// Headroom returns nil if the capacity is too far from the data, or if even a lone request misses an objective.
func (d *Deployment) Headroom(objectives []slo.Objective) *Headroom {
	p, history := planner{Deployment: d, objectives: onLatency(objectives)}, d.demand()
	capacity, err := p.capacity(oneEngine(d.Server), history.workloads[0], d.EnginesPerReplica)
	if err != nil || capacity.Rate.Value == 0 {
		return nil
	}
	h := &Headroom{Capacity: capacity, Check: d.Model.Check}
	for _, period := range history.periods {
		h.PeakRate = max(h.PeakRate, period.rate/max(period.replicas, 1))
	}
	return h
}
