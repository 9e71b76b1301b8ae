package resultfile

import (
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"gpubooster/internal/figure"
	"gpubooster/loadtest/result"
)

// isVLLM also holds for InferenceMAX's raw files.
func isVLLM(o object) bool {
	hasPlainRates := o.has("output_throughput", "total_token_throughput") && !o.at("total_token_throughput").has("unit")
	hasCounts := o.has("completed") && o.has("num_prompts")
	return hasPlainRates || hasCounts
}

func readVLLM(o object) *result.Run {
	o.require("output_throughput")
	r := newRun("vllm", o.file.path)
	r.Scenario = result.Scenario{
		Model: o.text("model_id"), Concurrency: int(o.setting("max_concurrency")), Rate: o.setting("request_rate"),
		InputTokens: int(o.setting("random_input_len", "isl")), OutputTokens: int(o.setting("random_output_len", "osl")),
	}
	if ok := o.count("completed"); ok != nil {
		r.Requests = result.Requests{OK: *ok, Failed: o.count("failed")}
		if asked := o.count("num_prompts"); r.Requests.Failed == nil && asked != nil && *asked >= *ok {
			r.Requests.Failed = new(*asked - *ok)
		}
	}
	r.DurationSeconds = o.number("duration")
	r.InputTokens, r.OutputTokens = tokens(o.number("total_input_tokens")), tokens(o.number("total_output_tokens"))
	r.RequestRate, r.Goodput = o.number("request_throughput"), o.number("request_goodput", "request_goodput:")
	r.OutputRate, r.TotalRate = o.number("output_throughput"), o.number("total_token_throughput")

	// What the tool states replaces what its lists give.
	detail := readVLLMDetail(o)
	r.TTFT = summarize(detail.ttft).addStatistics(o, "_ttft_ms", milliseconds).latency()
	r.ITL = summarize(detail.itl).addStatistics(o, "_itl_ms", milliseconds).latency()
	r.TPOT = summarize(detail.tpot).addStatistics(o, "_tpot_ms", milliseconds).latency()
	r.E2E = summarize(detail.e2e).addStatistics(o, "_e2el_ms", milliseconds).latency()
	return r
}

// vllmDetail holds the samples of the successful requests, in seconds.
type vllmDetail struct{ ttft, itl, tpot, e2e []float64 }

// readVLLMDetail reads the lists of --save-detailed.
func readVLLMDetail(o object) (d vllmDetail) {
	gaps, lengths, failures := items(o.fields["itls"]), items(o.fields["output_lens"]), items(o.fields["errors"])
	for i, first := range items(o.fields["ttfts"]) {
		ttft := orZero(o.file.number("ttfts", first))
		hasFailed, isEmpty := i < len(failures) && failures[i].String() != "", i < len(lengths) && lengths[i].Int() == 0
		if ttft == 0 || hasFailed || isEmpty {
			continue
		}
		if d.ttft = append(d.ttft, ttft); i >= len(gaps) {
			continue
		}
		var decode float64
		for _, item := range items(gaps[i]) {
			gap := orZero(o.file.number("itls", item))
			d.itl, decode = append(d.itl, gap), decode+gap
		}
		if d.e2e = append(d.e2e, ttft+decode); i < len(lengths) && lengths[i].Int() > 1 {
			d.tpot = append(d.tpot, decode/float64(lengths[i].Int()-1))
		}
	}
	return d
}

func items(list gjson.Result) (all []gjson.Result) {
	if list.IsArray() {
		list.ForEach(func(_, item gjson.Result) bool {
			all = append(all, item)
			return true
		})
	}
	return all
}

// summarize interpolates percentiles as vLLM does.
func summarize(samples []float64) *distribution {
	if len(samples) == 0 {
		return &distribution{}
	}
	slices.Sort(samples)
	var sum float64
	for _, v := range samples {
		sum += v
	}
	d := &distribution{result.Latency{Mean: new(sum / float64(len(samples))), Percentiles: map[float64]float64{}}}
	for _, p := range figure.Percentiles {
		rank, part := math.Modf(p / 100 * float64(len(samples)-1))
		below, above := samples[int(rank)], samples[min(int(rank)+1, len(samples)-1)]
		d.Percentiles[p] = below + part*(above-below)
	}
	return d
}
