package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpubooster/analyzer/measure"
)

const idGPUImbalance = "gpu_imbalance"

// gpuImbalance finds GPUs whose mean utilization lies far apart. It compares only
// those that were read nearly all the time, since load varies with the hour.
func gpuImbalance(s *scene) *lead {
	steady := slices.DeleteFunc(slices.Clone(s.Group.GPUs), func(g *measure.GPU) bool {
		var unread int
		for _, i := range s.all.steps {
			if math.IsNaN(utilization(g, []int{i})) {
				unread++
			}
		}
		return unread > len(s.all.steps)/10
	})
	if len(steady) < 2 || len(s.Group.Pools) > 1 || slices.ContainsFunc(s.leads, func(l *lead) bool { return l.ID == idGPUStraggler }) {
		return nil
	}
	use := func(g *measure.GPU) float64 { return utilization(g, s.all.steps) }
	byUse := func(a, b *measure.GPU) int { return cmp.Compare(use(a), use(b)) }
	least, most := slices.MinFunc(steady, byUse), slices.MaxFunc(steady, byUse)
	if use(most)-use(least) <= unevenGPUs {
		return nil
	}
	return newLead(Finding{
		ID: idGPUImbalance, Kind: Note, Title: "GPU utilization is uneven",
		Evidence: fmt.Sprintf("It was %s on %s, and %s on %s.%s", percent(use(most)), gpuName(most), percent(use(least)), gpuName(least), s.unjoined()),
		Advice:   "Between hosts, check how requests are routed. Within one, check that every GPU belongs to an engine and that layers or experts are split evenly.",
		Confirm:  "The GPUs come within 15 points of one another.",
	}, s.all)
}
