package projection

import (
	"errors"
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/loadtest/result"
)

// A TierQuestion asks what some sizes of a second tier of KV cache would do to one traffic. Its Levels are not used.
type TierQuestion struct {
	Question
	Traffic forecast.Traffic
	// Tokens are the sizes of each engine's tier. 0 is none.
	Tokens []int64
	// GPUHourPrice is 0 if it is unknown.
	GPUHourPrice float64
}

// Tiers is the answer to a TierQuestion.
type Tiers struct {
	Sizes     []Tier         `json:"sizes"`
	Check     forecast.Check `json:"check"`
	Simulated bool           `json:"simulated"`
	Warnings  []string       `json:"warnings"`
}

// A Tier is the forecast for one size.
type Tier struct {
	Tokens int64 `json:"capacity_tokens"`
	// These are at the traffic's own pace. HitRatio counts both tiers.
	HitRatio forecast.Range `json:"cache_hit_ratio"`
	TTFTMean forecast.Range `json:"ttft_mean_seconds"`
	TTFTP95  forecast.Range `json:"ttft_p95_seconds"`
	// FullLoadRate is the prompt and output tokens a second of a server that always has requests waiting.
	// Cost is that of a million of them. Either is nil if it is unknown.
	FullLoadRate *forecast.Range `json:"full_load_tokens_per_second,omitempty"`
	Cost         *forecast.Range `json:"cost_per_million_tokens,omitempty"`
}

// ProjectTiers fits the runs, which must be of one server, and answers the question.
func ProjectTiers(runs []*result.Run, q TierQuestion) (*Tiers, error) {
	q.Levels = nil
	a, err := Project(runs, q.Question)
	if err != nil {
		return nil, err
	}
	server := a.server
	if !server.KnowsKVSize() {
		return nil, errors.New("a second tier matters only once the GPUs' cache is full; give --kv-cache-tokens, which vLLM logs at start")
	}
	tiers := &Tiers{Check: a.Check, Simulated: a.Simulated, Warnings: a.Warnings}
	hourly := q.GPUHourPrice * float64(server.TensorParallel*(server.Engines+server.PrefillEngines))
	if hourly == 0 {
		tiers.Warnings = append(tiers.Warnings, "There is no cost without a price and a count of GPUs. Give --gpu-hour-price and --gpu-count.")
	}
	fullLoad := q.Traffic
	fullLoad.Streams, fullLoad.Rate = server.Engines*server.MaxSequences, 0
	for _, tokens := range q.Tokens {
		server.TierBlocks = int(tokens) / server.BlockSize
		paced, err := a.model.Forecast(server, q.Traffic)
		if err != nil {
			return nil, err
		}
		t := Tier{Tokens: tokens}
		t.HitRatio, _ = paced.Figure(figure.CacheHitRatio)
		t.TTFTMean, _ = paced.Figure(figure.Mean(catalog.TTFT))
		t.TTFTP95, _ = paced.Figure(figure.Percentile(catalog.TTFT, 95))
		if full, err := a.model.Forecast(server, fullLoad); err != nil {
			tiers.Warnings = append(tiers.Warnings, fmt.Sprintf("A tier of %d tokens has no figures at full load: %v.", tokens, err))
		} else if rate, isGiven := full.Figure(figure.TotalThroughput); isGiven {
			t.FullLoadRate, t.Cost = &rate, costOf(hourly, rate)
		}
		tiers.Sizes = append(tiers.Sizes, t)
	}
	return tiers, nil
}

// costOf returns the cost of a million tokens, or nil without a price.
func costOf(hourly float64, perSecond forecast.Range) *forecast.Range {
	if hourly == 0 {
		return nil
	}
	perMillionSeconds := hourly / 3600 * 1e6
	return &forecast.Range{Value: perMillionSeconds / perSecond.Value, Low: perMillionSeconds / perSecond.High, High: perMillionSeconds / perSecond.Low}
}
