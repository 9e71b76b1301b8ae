package planning

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/timespan"
)

// A Replay is a forecast of what an autoscaler would have done through the history.
type Replay struct {
	// Breaches are the times in which the replicas that served were past their capacity, or still had a backlog.
	Breaches      []Breach `json:"breaches"`
	BreachSeconds float64  `json:"breach_seconds"`
	MostReplicas  int      `json:"most_replicas"`
	// Usage counts replicas that are loading too.
	Usage
}

// A Breach is a time in which the objectives would be missed.
type Breach struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// The defaults of Kubernetes' HorizontalPodAutoscaler, which KEDA drives. In each period it
// may add four pods or double them, whichever is more.
const (
	syncPeriod = 15 * time.Second
	tolerance  = 0.1
	podsAtOnce = 4
)

// replay runs the autoscaler over some periods. Requests past the capacity wait, as a fluid would.
func (a *Autoscaler) replay(f fleet, periods []period) Replay {
	// A period of hours is replayed in longer ticks.
	const mostTicks = 40
	s := scaler{Autoscaler: a}
	r := Replay{Breaches: []Breach{}}
	var (
		breached []timespan.Span
		backlog  float64
	)
	for i, p := range periods {
		capacity := f.capacities[p.workload].Rate.Value
		if p.rate == 0 {
			capacity = f.capacities[0].Rate.Value
		}
		if i == 0 { // It begins settled.
			s.readyAt = make([]model.Time, s.within(math.Ceil(p.rate/capacity/a.Utilization)))
		}
		length := max(syncPeriod, p.Duration()/mostTicks)
		for now := p.From; now < p.To; now = now.Add(length) {
			tick := timespan.Span{From: now, To: min(now.Add(length), p.To)}
			ready := float64(s.ready(now))
			utilization := p.rate / (ready * capacity)
			if backlog = max(backlog+(p.rate-ready*capacity)*tick.Duration().Seconds(), 0); backlog > 0 {
				breached, utilization = append(breached, tick), 1
			}
			r.ReplicaHours += float64(len(s.readyAt)) * tick.Duration().Hours()
			r.MostReplicas = max(r.MostReplicas, len(s.readyAt))
			s.react(tick.To, ready*f.inFlight(p.workload, utilization)+backlog)
		}
	}
	for _, span := range timespan.Join(breached, 0) {
		r.Breaches = append(r.Breaches, Breach{span.From.Time().UTC(), span.To.Time().UTC()})
		r.BreachSeconds += span.Duration().Seconds()
	}
	return r
}

// A scaler is an autoscaler at work.
type scaler struct {
	*Autoscaler
	// readyAt has, in order, the time from which each replica serves.
	readyAt []model.Time
	// recent holds the recommendations that still keep replicas from being removed.
	recent []recommendation
}

type recommendation struct {
	at       model.Time
	replicas int
}

func (s *scaler) ready(now model.Time) int {
	count, _ := slices.BinarySearch(s.readyAt, now+1)
	return count
}

func (s *scaler) within(replicas float64) int {
	return int(min(max(replicas, float64(s.MinReplicas)), float64(s.MaxReplicas)))
}

// react adds or removes replicas for a reading of the signal. The newest are removed first.
func (s *scaler) react(now model.Time, signal float64) {
	current := len(s.readyAt)
	wanted := current
	if ratio := signal / (s.Threshold * float64(current)); math.Abs(ratio-1) > tolerance {
		wanted = s.within(math.Ceil(signal / s.Threshold))
	}
	window := time.Duration(s.ScaleDownSeconds) * time.Second
	s.recent = append(slices.DeleteFunc(s.recent, func(r recommendation) bool { return now.Sub(r.at) >= window }), recommendation{now, wanted})
	if wanted > current {
		added := min(wanted-current, max(current, podsAtOnce))
		s.readyAt = append(s.readyAt, slices.Repeat([]model.Time{now.Add(time.Duration(s.LoadSeconds * float64(time.Second)))}, added)...)
		return
	}
	for _, r := range s.recent {
		wanted = max(wanted, r.replicas)
	}
	s.readyAt = s.readyAt[:min(wanted, current)]
}
