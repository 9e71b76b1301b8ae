package forecast

import (
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
	"gpubooster/internal/slo"
)

// Simulate runs a number of requests, after some that warm the caches, with known costs, in place of a load test. It returns what
// that test would have seen, and whether it met the latency objectives.
func Simulate(s Server, costs perfmodel.Costs, t Traffic, warmup int, objectives []slo.Objective) (_ Observation, met bool) {
	whole := t
	whole.Requests += warmup
	run := try(s, costs, whole.load(s.Settings, whole.Requests), false)
	if run.judged = run.judged[warmup:]; warmup > 0 {
		run.from = run.judged[0].ArrivedAt
	}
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
