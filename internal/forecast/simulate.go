package forecast

import (
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
	"gpubooster/internal/slo"
)

// Simulate runs a number of requests with known costs, in place of a load test. It returns what
// that test would have seen, and whether it met the latency objectives.
func Simulate(s Server, costs perfmodel.Costs, t Traffic, objectives []slo.Objective) (_ Observation, met bool) {
	run := try(s, costs, t.load(s.Settings, t.Requests), false)
	seen := map[figure.Figure]float64{figure.Throughput: run.value(figure.Throughput)}
	for _, e := range evidence {
		if e.IsLatency() {
			seen[e.Figure] = run.value(e.Figure)
		}
	}
	for _, o := range objectives {
		if o.Figure.IsLatency() {
			seen[o.Figure] = run.value(o.Figure)
		}
	}
	t.Seed = 0 // Nobody who fits a real run knows its arrivals.
	return Observation{s, t, seen}, run.missed(objectives) == nil
}
