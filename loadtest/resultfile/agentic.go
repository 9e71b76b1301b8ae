package resultfile

import (
	"cmp"

	"gpubooster/loadtest/result"
)

// isAgentic holds for the result of one of InferenceX's agentic runs, which it sums from AIPerf's records.
func isAgentic(o object) bool { return o.at("request_metrics").has("latency", "throughput") }

func readAgentic(o object) *result.Run {
	r := newRun("inferencemax", o.file.path)
	r.Scenario = inferenceMAXScenario(o)
	s := &r.Scenario
	// With several nodes, tp is a sum over the roles and counts no workers.
	s.Workload, s.GPUs = o.text("scenario_type"), cmp.Or(int(o.setting("num_gpus")), s.PrefillGPUs+s.DecodeGPUs, s.GPUs)
	if s.DecodeGPUs == 0 {
		s.PrefillGPUs = 0
	}
	r.Name = cmp.Or(label(*s), r.Name)

	o.require("num_requests_successful")
	// The total counts the warm-up too, so it does not give the failures.
	r.Requests = result.Requests{OK: orZero(o.count("num_requests_successful")), Failed: o.at("request_accounting").count("records_error_dropped")}
	if total := o.count("num_requests_total"); r.Requests.Failed == nil && total != nil && *total == r.Requests.OK {
		r.Requests.Failed = new(0)
	}

	metrics := o.at("request_metrics")
	rates, lengths := metrics.at("throughput"), metrics.at("tokens")
	r.DurationSeconds = rates.number("duration_seconds")
	r.OutputRate, r.TotalRate = rates.at("output").number("tokens_per_second"), rates.at("total").number("tokens_per_second")
	r.InputTokens = tokens(times(lengths.at("input").number("mean"), r.Requests.OK))
	r.OutputTokens = tokens(times(lengths.at("output_actual").number("mean"), r.Requests.OK))
	if duration := orZero(r.DurationSeconds); duration > 0 {
		r.RequestRate = new(float64(r.Requests.OK) / duration)
	}

	latency := func(name string) *result.Latency {
		return new(distribution).addStatistics(metrics.at("latency", name), "", seconds).latency()
	}
	// Its itl is a copy of tpot, and not the gaps between chunks.
	r.TTFT, r.TPOT, r.E2E = latency("ttft"), latency("tpot"), latency("e2el")
	return r
}
