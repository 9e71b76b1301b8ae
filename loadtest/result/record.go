package result

import (
	"math"
	"time"
)

// Cut is the Cause of a request that the end of the run stopped.
const Cut = "cut"

// A Record is one request: a line of metrics.jsonl. Times are in seconds. It
// holds no text of a prompt or a reply.
type Record struct {
	RequestID string `json:"request_id"`
	SessionID string `json:"session_id"`
	TurnID    int    `json:"turn_id"`
	// TraceTimestamp is when an open loop planned to send it, from the start.
	TraceTimestamp *float64 `json:"trace_timestamp_s"`
	// InputLength is the server's count, if it gave one, and EffectiveInputLength
	// the part that came from no cache.
	InputLength          int    `json:"input_length"`
	OutputLength         int    `json:"output_length"`
	RequestType          string `json:"request_type"`
	EffectiveInputLength *int   `json:"effective_input_length"`
	CachedTokens         *int   `json:"cached_tokens"`
	// Latency and TTFT run from the send. Add DispatchDelay for the planned one.
	Latency               *float64 `json:"latency_s"`
	TTFT                  *float64 `json:"ttft_s"`
	TPOT                  *float64 `json:"tpot_s"`
	ActualOutputTokens    int      `json:"actual_output_tokens"`
	RequestedOutputTokens int      `json:"requested_output_tokens"`
	FinishReason          *string  `json:"finish_reason"`
	// Error is nil on success.
	Error       *string  `json:"error"`
	Dispatch    float64  `json:"t_dispatch_unix"`
	FirstToken  *float64 `json:"t_first_token_unix"`
	Finish      float64  `json:"t_finish_unix"`
	ProxyID     *string  `json:"proxy_request_id"`
	EndpointURL string   `json:"endpoint_url"`
	BlockIDs    []int64  `json:"trace_hash_ids"`

	Cause                string   `json:"cause,omitempty"`
	RequestedInputTokens int      `json:"requested_input_tokens,omitempty"`
	FirstAnswer          *float64 `json:"first_answer_s,omitempty"`
	Connect              *float64 `json:"connect_s,omitempty"`
	DispatchDelay        *float64 `json:"dispatch_delay_s,omitempty"`
	// Silence is how long a cut request had gone without a chunk.
	Silence *float64 `json:"silence_s,omitempty"`
	// Estimated says that the server sent no token counts.
	Estimated bool `json:"tokens_estimated,omitempty"`
	// Doubt says why a success's stream cannot be taken at face value.
	Doubt Doubt `json:"stream_doubt,omitempty"`
	// Good says that it succeeded within every latency objective.
	Good bool `json:"good,omitempty"`
}

// Unix returns t as a record has it.
func Unix(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

func fromUnix(seconds float64) time.Time {
	return time.UnixMicro(int64(math.Round(seconds * 1e6))).UTC()
}
