package diagnose

import "gpubooster/internal/catalog"

const idCPUStarved = "cpu_starved"

// cpuStarved finds GPUs that idle while requests run. An engine with any work
// keeps them busy nearly all the time, unless it cannot feed them.
func cpuStarved(s *scene) *lead {
	const starved, steadyWork = 0.55, 3
	var busiest float64
	held := s.pick(func(i int) bool {
		t := &s.Group.Steps[i]
		if !(meanOf(t, catalog.RunningRequests) >= steadyWork) || t.Counters[catalog.OutputTokens] == 0 {
			return false
		}
		var most float64
		for _, g := range s.Group.GPUs {
			if u := utilization(g, []int{i}); u > most {
				most = u
			}
		}
		if most < working || most > starved {
			return false
		}
		busiest = max(busiest, most)
		return true
	})
	if len(held.steps) < 3 {
		return nil
	}
	return s.blame(Finding{
		ID: idCPUStarved, Title: "The GPUs idled while requests were running",
		Evidence: "No GPU was busy for more than " + percent(busiest) + " of the time." + describeLoad(held),
		Advice: "The usual cause is too little CPU. Give each engine at least two physical cores plus one for each GPU." +
			s.onVLLM("If the API server's process is the busy one, raise "+flagAPIServers+"."),
		TradeOff: "More CPU for each replica.",
		Confirm:  "CPU is not measured here: look for saturated cores or a throttled container. With more, GPU utilization nears 100% under load.",
	}, held, slowness)
}
