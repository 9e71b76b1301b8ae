package planning

import (
	"time"

	"gpubooster/internal/forecast"
	"gpubooster/internal/timespan"
)

// schedule returns the replicas that each hour of the day needs, and what running just those would have cost.
func (p planner) schedule(r replica, d demand) (hours []Hour, _ *Schedule) {
	var (
		had    float64
		needed forecast.Range
	)
	for hour, periods := range byHour(d.periods) {
		if len(periods) == 0 {
			continue
		}
		var length, replicaHours float64
		for _, part := range periods {
			length, replicaHours = length+part.Duration().Hours(), replicaHours+part.replicas*part.Duration().Hours()
		}
		peak := r.hardest(periods)
		h := Hour{Hour: hour, PeakRate: peak.rate, Had: replicaHours / length, Needed: r.needed(peak)}
		hours, had = append(hours, h), had+replicaHours
		needed = forecast.Range{Value: needed.Value + h.Needed.Value*length, Low: needed.Low + h.Needed.Low*length, High: needed.High + h.Needed.High*length}
	}
	s := &Schedule{Had: p.usage(had, p.GPUsPerReplica), Needed: Spending{ReplicaHours: needed}, Saved: Spending{ReplicaHours: less(had, needed)}}
	if s.Had.GPUHours != nil {
		s.Needed.GPUHours = new(scaled(needed, float64(r.gpus)))
		s.Saved.GPUHours = new(less(*s.Had.GPUHours, *s.Needed.GPUHours))
	}
	if s.Had.Cost != nil {
		s.Needed.Cost, s.Saved.Cost = new(scaled(*s.Needed.GPUHours, p.hourlyPrice)), new(scaled(*s.Saved.GPUHours, p.hourlyPrice))
	}
	return hours, s
}

// byHour cuts periods at each full hour, and sorts the parts by their hour of the day in UTC.
func byHour(periods []period) (hours [24][]period) {
	for _, whole := range periods {
		for from := whole.From; from < whole.To; {
			start, part := from.Time().UTC(), whole
			part.Span = timespan.Span{From: from, To: min(whole.To, from.Add(start.Truncate(time.Hour).Add(time.Hour).Sub(start)))}
			hours[start.Hour()], from = append(hours[start.Hour()], part), part.To
		}
	}
	return hours
}

// less returns an amount less a range.
func less(amount float64, r forecast.Range) forecast.Range {
	return forecast.Range{Value: amount - r.Value, Low: amount - r.High, High: amount - r.Low}
}

func (p planner) usage(replicaHours float64, gpusPerReplica int) Usage {
	u := Usage{ReplicaHours: replicaHours}
	if gpusPerReplica > 0 {
		u.GPUHours = new(replicaHours * float64(gpusPerReplica))
	}
	if gpusPerReplica > 0 && p.hourlyPrice > 0 {
		u.Cost = new(*u.GPUHours * p.hourlyPrice)
	}
	return u
}
