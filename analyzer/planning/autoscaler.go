package planning

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"gonum.org/v1/gonum/interp"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
)

// An Autoscaler scales a deployment by its requests in flight, which rise before a queue forms.
type Autoscaler struct {
	// Threshold is the requests in flight for each replica. A replica has so many at Utilization of its capacity.
	Threshold   float64 `json:"threshold"`
	Utilization float64 `json:"utilization_ratio"`
	MinReplicas int     `json:"min_replicas"`
	MaxReplicas int     `json:"max_replicas"`
	// LoadSeconds is how long a new replica takes to serve.
	LoadSeconds float64        `json:"load_seconds"`
	LoadSource  LoadTimeSource `json:"load_source"`
	// ScaleDownSeconds is how long fewer replicas must have been enough before any is removed.
	ScaleDownSeconds int `json:"scale_down_seconds"`
	// Replay is what it would have done with the asked traffic and settings, at the likeliest capacity.
	Replay Replay `json:"replay"`

	// podLabels are those of the latest replica.
	podLabels model.LabelSet
}

// A LoadTimeSource says where the time that a replica takes to load came from.
type LoadTimeSource string

// The sources of a load time.
const (
	LoadTimeGiven    LoadTimeSource = "given"
	LoadTimeMeasured LoadTimeSource = "measured"
	LoadTimeAssumed  LoadTimeSource = "assumed"
)

// assumedLoadTime holds where no replica was seen to start.
const assumedLoadTime = 5 * time.Minute

// autoscaler replays ever lower thresholds, and keeps the highest one that breaches about as little as any.
// It returns nil if the model gives no number of requests in flight.
func (p planner) autoscaler(r replica, d demand, f *Forecast, givenLoadTime time.Duration) *Autoscaler {
	replicas, isKnown := p.fleetOf(r, f.Curve)
	if !isKnown {
		return nil
	}
	loadTime, source := p.loadTime(givenLoadTime)
	// A replica that is removed takes a whole load to get back. Kubernetes waits five minutes by default, and an hour at most.
	scaleDown := min(max(2*loadTime, 5*time.Minute), time.Hour)
	lightest := r.load(slices.MinFunc(d.periods, func(a, b period) int { return cmp.Compare(r.load(a), r.load(b)) }))
	hardest := r.load(r.hardest(d.periods))

	var candidates []Autoscaler
	fewest := math.Inf(1)
	for _, utilization := range []float64{0.9, 0.8, 0.7, 0.6, 0.5, 0.4} {
		a := Autoscaler{
			Threshold: max(math.Floor(10*replicas.inFlight(0, utilization))/10, 0.1), Utilization: utilization,
			MinReplicas: max(int(math.Ceil(lightest/utilization)), 1),
			// One more than the history's peak needs leaves room for a higher one.
			MaxReplicas: int(max(math.Ceil(hardest/utilization), f.NeededRange.High)) + 1,
			LoadSeconds: loadTime.Seconds(), LoadSource: source, ScaleDownSeconds: int(scaleDown.Seconds()),
			podLabels: latestReplica(p.group).Labels,
		}
		a.Replay = a.replay(replicas, d.periods)
		a.Replay.Usage = p.usage(a.Replay.ReplicaHours, r.gpus)
		candidates, fewest = append(candidates, a), min(fewest, a.Replay.BreachSeconds)
	}
	const toleratedShare = 0.001
	tolerated := fewest + toleratedShare*p.m.Grid.Whole().Duration().Seconds()
	return &candidates[slices.IndexFunc(candidates, func(a Autoscaler) bool { return a.Replay.BreachSeconds <= tolerated })]
}

// loadTime returns, unless one is given, the median time for which new replicas were scraped in vain.
func (p planner) loadTime(given time.Duration) (time.Duration, LoadTimeSource) {
	var times []time.Duration
	for _, r := range p.group.Replicas {
		if took := r.Starting.Duration(); took > 0 && len(r.Scraped) > 0 {
			times = append(times, took)
		}
	}
	slices.Sort(times)
	switch {
	case given > 0:
		return given, LoadTimeGiven
	case len(times) > 0:
		return times[len(times)/2], LoadTimeMeasured
	default:
		return assumedLoadTime, LoadTimeAssumed
	}
}

// fleetOf reduces the model to what a replay needs. By Little's law, the requests in flight are the rate times the time of one.
func (p planner) fleetOf(r replica, curve []Level) (_ fleet, isKnown bool) {
	e2e := figure.Mean(catalog.E2E)
	usual := r.capacities[0].Rate.Value
	if usual == 0 || len(curve) == 0 {
		return fleet{}, false
	}
	utilizations, held := []float64{0}, []float64{0}
	for _, l := range curve {
		utilizations, held = append(utilizations, l.Rate/usual), append(held, l.Rate*l.Figures[e2e.Name].Value)
	}
	var line interp.PiecewiseLinear
	if line.Fit(utilizations, held) != nil {
		return fleet{}, false
	}
	// Other workloads are taken to follow the usual curve, up to their own number at capacity.
	scales := slices.Repeat([]float64{1}, len(r.workloads))
	for i := 1; i < len(scales); i++ {
		rate := r.capacities[i].Rate.Value
		if f, err := p.serve(r, r.workloads[i], rate); err == nil {
			took, _ := f.Figure(e2e)
			scales[i] = rate * took.Value / line.Predict(1)
		}
	}
	return fleet{r.capacities, func(workload int, utilization float64) float64 { return scales[workload] * line.Predict(utilization) }}, true
}

// A fleet is how a deployment's replicas answer to load.
type fleet struct {
	// capacities has one replica's for each workload.
	capacities []forecast.Capacity
	// inFlight returns the requests that a replica holds at a share, up to 1, of its capacity.
	inFlight func(workload int, utilization float64) float64
}
