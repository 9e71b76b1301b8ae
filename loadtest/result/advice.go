package result

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// advice says what to try first about a missed objective. A client cannot see
// causes, so it is never more certain than that.
func (j Judged) advice(o slo.Objective) string {
	switch f := o.Figure; {
	case j.ClientLimited != "":
		return "The load tester was the limit. Split the load over machines with --shard, and run again."
	case j.judgeFigure(o) != slo.Missed:
		return "Requests that never finished broke the limit. Lower the load, or add replicas."
	case f == figure.ErrorRatio:
		return "Start from the causes of the failures and the server's log. Timeouts and 429s call for less load, and 400s often for a higher --max-model-len."
	case f == figure.CacheHitRatio:
		return "Prompts must share prefixes to hit a cache. If they do, check that prefix caching is on, route each session to one replica, and size the cache with booster-loadtest cache."
	case f == figure.GPUMemoryUtilization:
		return "Raise --gpu-memory-utilization, which gives the KV cache the room."
	case f.Signal == catalog.Preemptions:
		return "The KV cache ran out. Lower --max-num-seqs, raise --gpu-memory-utilization, or set --kv-cache-dtype fp8."
	case f.Signal == catalog.TTFT && j.Scenario.Concurrency == 1:
		return "With one request at a time, this is prefill and the network. Shorten or cache the prompts, or raise tensor parallelism."
	case f.Signal == catalog.TTFT:
		return "Requests wait in the queue or for prefill. Lower the load or add replicas; for long prompts, raise --max-num-batched-tokens."
	case f.Signal == catalog.ITL && j.sendsBursts():
		return "Chunks hold several tokens each, as with speculative decoding, so ITL overstates the wait for a token. Judge this server by TPOT."
	case f.Signal == catalog.ITL || f.Signal == catalog.TPOT:
		return "Decode steps are too long. Lower --max-num-seqs, or lower --max-num-batched-tokens so that prefills hold them up less."
	case f.Signal == catalog.E2E:
		return "See whether TTFT or TPOT takes the time. Less load shortens both."
	case j.ServiceVerdict(j.objectives) == slo.Missed:
		return "A service objective is missed too, so more load is no cure. Tune for that first, then add GPUs or quantize the model."
	default:
		return "This figure grows with load, up to the highest load that meets the service objectives, which run --search finds. More than that takes more GPUs."
	}
}

// sendsBursts reports whether a chunk held half again as much as one token.
func (r *Run) sendsBursts() bool {
	return r.ITL != nil && r.TPOT != nil && r.ITL.Mean != nil && r.TPOT.Mean != nil && *r.ITL.Mean > 1.5**r.TPOT.Mean
}
