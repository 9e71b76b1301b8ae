package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/timespan"
)

const idGPUStraggler = "gpu_straggler"

// gpuStraggler finds one GPU of a host that is busy while the others wait for it.
// With a replica on each GPU that would only be uneven traffic.
func gpuStraggler(s *scene) *lead {
	if len(s.Group.GPUs) < 2*s.replicas(s.all) || slices.ContainsFunc(s.leads, func(l *lead) bool { return l.ID == idGPUTooHot || l.ID == idGPUPowerCapped && l.explains }) {
		return nil
	}
	hosts := map[string][]*measure.GPU{}
	for _, g := range s.Group.GPUs {
		hosts[g.Host] = append(hosts[g.Host], g)
	}
	var (
		worst *measure.GPU
		steps []int
	)
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		ahead := map[*measure.GPU][]int{}
		for _, i := range s.all.steps {
			if g, own, next := busiest(hosts[host], []int{i}); own-next > unevenGPUs && next >= working {
				if ahead[g] = append(ahead[g], i); len(ahead[g]) > len(steps) {
					worst, steps = g, ahead[g]
				}
			}
		}
	}
	held := s.pick(func(i int) bool { return slices.Contains(steps, i) })
	// A single reading is noisy, so it has to last.
	if !slices.ContainsFunc(held.spans, func(span timespan.Span) bool { return span.Duration() >= 3*s.M.Grid.Step }) {
		return nil
	}
	_, own, next := busiest(hosts[worst.Host], steps)
	f := Finding{
		ID: idGPUStraggler, Title: "One GPU is busier than those that work with it",
		Evidence: fmt.Sprintf("%s was busy %s of the time, and no other on its host over %s.%s", gpuName(worst), percent(own), percent(next), s.unjoined()),
		Advice:   "GPUs that share a model wait for the slowest. Check its clocks, its PCIe and NVLink links, and whether another process uses it.",
		TradeOff: "Moving traffic off the host meanwhile loads the others.",
		Confirm:  "The host's GPUs come within 15 points of one another, and token gaps shorten.",
	}
	s.blameGPUs(&f, worst)
	return s.blame(f, held, slowness)
}

// busiest returns the GPU with the highest utilization in some steps, that
// utilization, and the next highest.
func busiest(gpus []*measure.GPU, steps []int) (first *measure.GPU, most, next float64) {
	for _, g := range gpus {
		if u := utilization(g, steps); u > most {
			first, most, next = g, u, most
		} else if u > next {
			next = u
		}
	}
	return first, most, next
}
