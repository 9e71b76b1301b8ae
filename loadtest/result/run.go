// Package result holds the outcome of a load test, ours or another tool's, and
// the folder in which ours is stored.
package result

import (
	"errors"
	"fmt"
	"time"

	"gpubooster/internal/figure"
)

// Schema is the version of a stored summary. Fields may be added within one.
const Schema = 1

// Tool is the Tool of our own runs.
const Tool = "booster-loadtest"

// ForecastTool is the Tool of a forecast, which is no result.
const ForecastTool = "booster-loadtest forecast"

// A Run is one level of load. What is unknown is nil, and left out of its JSON.
type Run struct {
	// Name is that of its level, after its Label if it has one.
	Name  string `json:"name"`
	Label string `json:"label,omitempty"`
	Tool  string `json:"tool"`
	// ID is drawn at random, and so shared only with copies. Invocation is when the command
	// that made the run began. Other tools' runs, and those of earlier releases, have neither.
	ID         string    `json:"id,omitempty"`
	Invocation time.Time `json:"invocation,omitzero"`
	// Settings hold the engine's version and what it told of its settings, by its own names.
	Settings map[string]string `json:"engine_settings,omitempty"`
	// Path is the folder or file that holds it.
	Path     string   `json:"path,omitempty"`
	Scenario Scenario `json:"scenario"`
	Shard    *Shard   `json:"shard,omitempty"`
	// Simulated says that the server was the simulator.
	Simulated bool `json:"simulated,omitempty"`
	// Interrupted says that the run was stopped before its end.
	Interrupted bool `json:"interrupted,omitempty"`
	// ClientLimited says why the load tester, not the server, was the limit.
	ClientLimited string `json:"client_limited,omitempty"`
	// StalledSeconds is the longest silence of a cut request, if it was far
	// longer than any in a successful one. Such a run meets no service objective.
	StalledSeconds float64  `json:"stalled_seconds,omitempty"`
	Warnings       []string `json:"warnings,omitempty"`

	// Start is the first request's dispatch and End the last one's finish.
	Start           time.Time `json:"start,omitzero"`
	End             time.Time `json:"end,omitzero"`
	DurationSeconds *float64  `json:"duration_seconds,omitempty"`
	// Steady is nil if the rates and latencies are those of the whole run.
	Steady *Steady `json:"steady,omitempty"`

	// Requests is zero if a file has no counts.
	Requests Requests            `json:"requests,omitzero"`
	Failures map[string]*Failure `json:"failures,omitempty"`
	// Doubts counts the successful replies whose stream cannot be taken at face value.
	Doubts map[Doubt]int `json:"stream_doubts,omitempty"`

	// Token counts cover successful requests and those cut by the end of the run.
	InputTokens  *int64 `json:"input_tokens,omitempty"`
	OutputTokens *int64 `json:"output_tokens,omitempty"`
	CachedTokens *int64 `json:"cached_tokens,omitempty"`

	RequestRate *float64 `json:"requests_per_second,omitempty"`
	// Goodput counts the requests that succeeded within every latency objective.
	Goodput       *float64       `json:"goodput_requests_per_second,omitempty"`
	GoodputLimits *GoodputLimits `json:"goodput_limits,omitempty"`
	OutputRate    *float64       `json:"output_tokens_per_second,omitempty"`
	TotalRate     *float64       `json:"total_tokens_per_second,omitempty"`
	// SendRate is the rate that an open loop achieved. Like the scenario's, it
	// counts a conversation once.
	SendRate *float64 `json:"sent_requests_per_second,omitempty"`

	// PerGPU is in tokens a second: input over the prefill GPUs, output over the
	// decode GPUs, and total over all.
	PerGPU ByTokens `json:"per_gpu,omitzero"`
	// Cost is that of a million tokens. Each kind bears the whole price of its
	// GPUs, so they do not add up.
	Cost ByTokens `json:"cost_per_million_tokens,omitzero"`

	Latencies
	Server *Server `json:"server,omitempty"`
	// Findings are the diagnosis of the engines' metrics, worst first. They are nil if there was
	// no diagnosis, and empty if it found nothing.
	Findings []Finding `json:"findings,omitzero"`

	// recordFiles are the files of its requests, if it has any: one for each shard.
	recordFiles []string
}

// Latencies are those of successful requests. In an open loop TTFT, FirstAnswer
// and E2E run from the planned send.
type Latencies struct {
	TTFT *Latency `json:"ttft_seconds,omitempty"`
	// FirstAnswer ends at the first text that is not reasoning.
	FirstAnswer *Latency `json:"first_answer_seconds,omitempty"`
	// ITL has a sample for each gap between chunks, and TPOT one for each request.
	ITL  *Latency `json:"itl_seconds,omitempty"`
	TPOT *Latency `json:"tpot_seconds,omitempty"`
	E2E  *Latency `json:"e2e_seconds,omitempty"`
	// Connect has a sample for each new connection. No other latency includes it.
	Connect *Latency `json:"connect_seconds,omitempty"`

	DispatchDelay *Latency `json:"dispatch_delay_seconds,omitempty"`
	TTFTFromSend  *Latency `json:"ttft_from_send_seconds,omitempty"`
	E2EFromSend   *Latency `json:"e2e_from_send_seconds,omitempty"`

	// Cut and unsent requests would have taken at least this long.
	UnfinishedTTFT *Latency `json:"unfinished_ttft_seconds,omitempty"`
	UnfinishedE2E  *Latency `json:"unfinished_e2e_seconds,omitempty"`
}

// A Scenario is what was asked for. Zero stands for unknown or not set.
type Scenario struct {
	Model       string `json:"model,omitempty"`
	API         string `json:"api,omitempty"`
	Workload    string `json:"workload,omitempty"`
	Concurrency int    `json:"concurrency,omitempty"`
	// Rate is the requests per second of an open loop, and Arrivals its pacing.
	Rate         float64 `json:"rate,omitempty"`
	Arrivals     string  `json:"arrivals,omitempty"`
	InputTokens  int     `json:"input_tokens,omitempty"`
	OutputTokens int     `json:"output_tokens,omitempty"`
	// RampUpSeconds is the time over which the streams of a closed loop started.
	RampUpSeconds float64 `json:"ramp_up_seconds,omitempty"`
	// LengthsMeasured says that a length was not stated, and is the run's mean.
	LengthsMeasured bool `json:"lengths_measured,omitempty"`
	// BlockTokens is the size of the blocks in the records' trace_hash_ids.
	BlockTokens int      `json:"block_tokens,omitempty"`
	Seed        uint64   `json:"seed,omitempty"`
	URLs        []string `json:"urls,omitempty"`
	Routing     string   `json:"routing,omitempty"`
	GPU         string   `json:"gpu,omitempty"`
	// GPUs counts all of them. PrefillGPUs and DecodeGPUs are set only where
	// those phases run apart.
	GPUs        int     `json:"gpus,omitempty"`
	PrefillGPUs int     `json:"prefill_gpus,omitempty"`
	DecodeGPUs  int     `json:"decode_gpus,omitempty"`
	Engine      Engine  `json:"engine,omitzero"`
	Content     Content `json:"content,omitzero"`
	Plan        Plan    `json:"plan,omitzero"`
}

// An Engine says how the model was served. Only InferenceMAX's files tell.
type Engine struct {
	Framework string `json:"framework,omitempty"`
	Image     string `json:"image,omitempty"`
	Precision string `json:"precision,omitempty"`
	// Family is the model's short name, such as "dsr1".
	Family         string `json:"family,omitempty"`
	Speculation    string `json:"speculation,omitempty"`
	ExpertParallel int    `json:"expert_parallel,omitempty"`
	// DPAttention is "true" or "false".
	DPAttention string `json:"dp_attention,omitempty"`
}

// A Shard is one machine's part of a run. The scenario is that of the whole.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
	// StartAt is the same in all shards of one run.
	StartAt time.Time `json:"start_at"`
}

// Requests counts requests by outcome.
type Requests struct {
	OK int `json:"ok"`
	// Failed is nil if a tool does not say.
	Failed *int `json:"failed,omitempty"`
	// Cut were still running at the end of the run.
	Cut int `json:"cut,omitempty"`
	// Unsent were due in an open loop, and still held back at its end.
	Unsent int `json:"unsent,omitempty"`
	// Good are the OK ones that count as goodput, and Short those with fewer
	// tokens than were asked for.
	Good  int `json:"good,omitempty"`
	Short int `json:"short,omitempty"`
	// Estimated had no usage from the server, so that their chunks were counted.
	Estimated int `json:"estimated,omitempty"`
}

// A Failure counts the requests that failed for one cause.
type Failure struct {
	Count int `json:"count"`
	// Example is the first message.
	Example string `json:"example,omitempty"`
}

// Server holds what the engines and their GPUs did meanwhile, for all clients.
type Server struct {
	CacheHitRatio  *figure.Estimate `json:"cache_hit_ratio,omitempty"`
	Preemptions    *float64         `json:"preemptions,omitempty"`
	OutputTokens   *float64         `json:"output_tokens,omitempty"`
	GPUUtilization *float64         `json:"gpu_utilization_ratio,omitempty"`
	GPUMemory      *float64         `json:"gpu_memory_ratio,omitempty"`
	JoulesPerToken *float64         `json:"joules_per_output_token,omitempty"`
}

// Check refuses what no run has, and only an edit of its JSON can give it.
func (r *Run) Check() error {
	if r.Tool == ForecastTool {
		return errors.New("this is a forecast, and only a measurement counts")
	}
	for cause, f := range r.Failures {
		if f == nil {
			return fmt.Errorf("expected a count for the failure %q", cause)
		}
	}
	if r.SendRate != nil && (r.DispatchDelay == nil || r.DispatchDelay.Mean == nil) {
		return errors.New("expected dispatch_delay_seconds beside sent_requests_per_second")
	}
	return nil
}

// setRates divides the counts by the time from Start to End.
func (r *Run) setRates() {
	seconds := r.End.Sub(r.Start).Seconds()
	if seconds <= 0 || r.InputTokens == nil || r.OutputTokens == nil {
		return
	}
	r.DurationSeconds = &seconds
	r.RequestRate, r.Goodput = new(float64(r.Requests.OK)/seconds), new(float64(r.Requests.Good)/seconds)
	r.OutputRate, r.TotalRate = new(float64(*r.OutputTokens)/seconds), new(float64(*r.InputTokens+*r.OutputTokens)/seconds)
	r.DivideByGPUs()
}
