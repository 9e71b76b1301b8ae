package planning

import (
	"cmp"
	"slices"
	"strconv"

	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
)

// splits tries, on the usual requests, each tensor parallel size within one host, and then pools at the best size.
func (p planner) splits(r replica, q Question) (splits []Split) {
	const gpusInHost = 8
	// A pipeline keeps its stages.
	stages := max(p.GPUsPerReplica/p.EnginesPerReplica/max(p.Server.TensorParallel, 1), 1)
	for size := 1; size <= gpusInHost && size*stages <= q.GPUs; size *= 2 {
		replicas := q.GPUs / (size * stages)
		splits = append(splits, p.judged(Split{TensorParallel: size, Replicas: replicas}, replicas, r, q))
	}
	if sortSplits(splits); len(splits) == 0 || splits[0].Capacity == nil {
		return splits
	}
	// Pools are modelled in small groups, since the time that takes grows with their engines.
	const largestGroup = 4
	best := splits[0]
	group := min(best.Replicas, largestGroup)
	groups := best.Replicas / group
	for prefill := 1; prefill < group; prefill++ {
		splits = append(splits, p.judged(Split{TensorParallel: best.TensorParallel, Replicas: groups * group, PrefillReplicas: groups * prefill}, groups, r, q))
	}
	sortSplits(splits)
	return splits
}

func sortSplits(splits []Split) {
	rate := func(s Split) float64 {
		if s.Capacity == nil {
			return -1
		}
		return s.Capacity.Rate.Value
	}
	slices.SortStableFunc(splits, func(a, b Split) int { return cmp.Compare(rate(b), rate(a)) })
}

// judged gives a split its capacity, as that of so many equal groups, or else the reason that it has none.
func (p planner) judged(s Split, groups int, r replica, q Question) Split {
	group, err := p.resharded(r.engine, s.TensorParallel, q)
	var c forecast.Capacity
	if err == nil {
		group.Engines, group.PrefillEngines = (s.Replicas-s.PrefillReplicas)/groups, s.PrefillReplicas/groups
		c, err = p.capacity(group, r.workloads[0], groups)
	}
	if err != nil {
		s.Reason = err.Error()
	} else {
		s.Capacity = &c
	}
	return s
}

func (p planner) resharded(s forecast.Server, size int, q Question) (forecast.Server, error) {
	if size == s.TensorParallel {
		return s, nil
	}
	if q.Spec != nil {
		if err := q.Spec.CheckTensorParallel(size, false); err != nil {
			return s, err
		}
	}
	return s.With(engine.Change{Setting: "--tensor-parallel-size", Proposed: strconv.Itoa(size)}, p.Model.Hardware)
}
