package planning

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/forecast"
	"gpubooster/internal/slo"
)

// A replica is one with some settings, and what it can take.
type replica struct {
	engine forecast.Server
	// gpus is 0 if it is not known.
	gpus int
	// capacities follows workloads.
	workloads  []workload
	capacities []forecast.Capacity
	// waived follows workloads too. It names the objectives that an unusual one misses even on a nearly idle replica.
	waived [][]string
	// floorReason, unless empty, says why a capacity is only the least that it can be.
	floorReason string
}

// size finds the capacity for each workload of a replica whose engines are like one.
func (p planner) size(one forecast.Server, workloads []workload) (replica, error) {
	r := replica{engine: one, workloads: workloads}
	if p.Server.TensorParallel > 0 {
		r.gpus = p.GPUsPerReplica / p.Server.TensorParallel * one.TensorParallel
	}
	for i, w := range workloads {
		// A few minutes of long documents must not leave the whole day without an answer.
		relaxed, waived := p, p.outOfReach(one, w)
		relaxed.objectives = without(p.objectives, waived...)
		c, err := relaxed.capacityOrFloor(&r, w)
		for i > 0 && err == nil && c.Rate.Value == 0 && c.Objective != "" {
			waived = append(waived, c.Objective)
			relaxed.objectives = without(relaxed.objectives, c.Objective)
			c, err = relaxed.capacityOrFloor(&r, w)
		}
		if err != nil {
			return r, err
		}
		r.capacities, r.waived = append(r.capacities, c), append(r.waived, waived)
	}
	return r, nil
}

// outOfReach names the objectives that a workload's unusual requests all but miss by themselves. If 4% of the prompts are
// too long for a p95, only replicas that are nearly idle keep the other 96% from waiting behind them. So an
// objective is out of reach if twice the share of such requests would miss it, even one at a time.
func (p planner) outOfReach(one forecast.Server, w workload) (names []string) {
	if w.Others.Share == 0 {
		return nil
	}
	alone := w.Traffic
	alone.Streams, alone.Others.Share = 1, min(2*w.Others.Share, 1)
	for _, o := range p.objectives {
		if !p.Model.LikelyMeets(one, alone, []slo.Objective{o}) {
			names = append(names, o.Name())
		}
	}
	return names
}

func without(objectives []slo.Objective, names ...string) []slo.Objective {
	return slices.DeleteFunc(slices.Clone(objectives), func(o slo.Objective) bool { return slices.Contains(names, o.Name()) })
}

// ReachOfData is the limit of a capacity that is only a floor.
const ReachOfData forecast.Limit = "what the data can tell; it may be higher"

// capacityOrFloor returns a replica's capacity. If that is too far from the data, as on a server
// that has been nearly idle, it returns the capacity with no larger a batch than the data can support.
func (p planner) capacityOrFloor(r *replica, w workload) (forecast.Capacity, error) {
	c, err := p.capacity(r.engine, w, p.EnginesPerReplica)
	refusal, isTooFar := errors.AsType[*forecast.RefusalError](err)
	if !isTooFar {
		return c, err
	}
	const reach = 16
	near := r.engine
	near.MaxSequences = min(near.MaxSequences, int(reach*max(p.busiest().Gauges[catalog.RunningRequests].Mean(), 1)))
	if c, err = p.capacity(near, w, p.EnginesPerReplica); err != nil || c.Rate.Value == 0 {
		return c, refusal
	}
	c.Limit, c.Objective, r.floorReason = ReachOfData, "", cmp.Or(r.floorReason, refusal.Error())
	return c, nil
}

// capacity returns that of so many copies of a server.
func (p planner) capacity(one forecast.Server, w workload, copies int) (forecast.Capacity, error) {
	limited := w.limit(one)
	c, err := p.modelOf(w).Capacity(limited, w.Traffic, p.objectives)
	if c.Limit == forecast.SequenceSlots && limited.MaxSequences < one.MaxSequences {
		c.Limit = forecast.KVCache
	}
	c.Rate = scaled(c.Rate, float64(copies))
	return c, err
}

// limit lets no more requests run than the KV cache was seen to have room for. The model keeps one
// copy of all that is reused, but each conversation has a past of its own.
func (w workload) limit(s forecast.Server) forecast.Server {
	if w.heldTokens > 0 {
		s.MaxSequences = max(int(min(float64(s.MaxSequences), float64(s.KVBlocks*s.BlockSize)/w.heldTokens)), 1)
	}
	return s
}

func scaled(r forecast.Range, by float64) forecast.Range {
	return forecast.Range{Value: r.Value * by, Low: r.Low * by, High: r.High * by}
}

// load returns how many replicas a period fills. It is infinite if none meets the objectives.
func (r replica) load(p period) float64 {
	if p.rate == 0 {
		return 0
	}
	return p.rate / r.capacities[p.workload].Rate.Value
}

// needed returns how many replicas a period needs, which is at least one. Its load must be finite.
func (r replica) needed(p period) forecast.Range {
	if p.rate == 0 {
		return forecast.Range{Value: 1, Low: 1, High: 1}
	}
	rate := r.capacities[p.workload].Rate
	// Where a slow replica would miss an objective at any rate, the range has no end. It is cut at ten times the value.
	const widest = 10
	slowest := max(rate.Low, rate.Value/widest)
	return forecast.Range{Value: math.Ceil(p.rate / rate.Value), Low: math.Ceil(p.rate / rate.High), High: math.Ceil(p.rate / slowest)}
}

// hardest returns the period with the highest load.
func (r replica) hardest(periods []period) period {
	return slices.MaxFunc(periods, func(a, b period) int { return cmp.Or(cmp.Compare(r.load(a), r.load(b)), cmp.Compare(a.rate, b.rate)) })
}
