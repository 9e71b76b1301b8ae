package catalog

import (
	"math"
	"slices"

	"github.com/prometheus/common/model"
)

// OutcomeLabel holds an Outcome on the tap's count of requests.
const OutcomeLabel model.LabelName = "outcome"

// An Outcome is how a request through the tap ended.
type Outcome string

// The outcomes.
const (
	OutcomeOK              Outcome = "ok"
	OutcomeClientError     Outcome = "client_error"
	OutcomeServerError     Outcome = "server_error" // A 5xx, or no answer.
	OutcomeStreamError     Outcome = "stream_error" // An error inside a 200.
	OutcomeCutShort        Outcome = "cut_short"
	OutcomeAbandonedBefore Outcome = "abandoned_before_first_token"
	OutcomeAbandonedAfter  Outcome = "abandoned_after_first_token"
)

// Outcomes lists every outcome.
var Outcomes = []Outcome{
	OutcomeOK, OutcomeClientError, OutcomeServerError, OutcomeStreamError, OutcomeCutShort, OutcomeAbandonedBefore, OutcomeAbandonedAfter,
}

func tap(name string) spellings { return named(Tap, "booster_tap_"+name) }

func outcomes(pattern Outcome) spellings {
	return tap("requests_total").where(OutcomeLabel, string(pattern))
}

// What the tap sees, which may be only a part of a model's traffic.
var (
	TapRequests = &Signal{"tap_requests", "Requests through the tap", Counter, Count, tap("requests_total")}
	TapServed   = &Signal{"tap_served", "Requests served through the tap", Counter, Count, outcomes(OutcomeOK)}
	TapErrors   = &Signal{"tap_errors", "Requests that failed at the tap", Counter, Count,
		outcomes(OutcomeServerError + "|" + OutcomeStreamError + "|" + OutcomeCutShort)}
	TapAbandoned = &Signal{"tap_abandoned", "Requests that their client gave up", Counter, Count, outcomes("abandoned_.*")}
	// TapUnanswered is the part of TapAbandoned that got no token.
	TapUnanswered = &Signal{"tap_unanswered", "Requests given up before their first token", Counter, Count, outcomes(OutcomeAbandonedBefore)}
	TapTokens     = &Signal{"tap_output_tokens", "Output tokens through the tap", Counter, Tokens, tap("output_tokens_total")}
	// TapExtraChoices are requests to vLLM, which counts each choice of a reply as one.
	TapExtraChoices = &Signal{"tap_extra_choices", "Choices after a reply's first, through the tap", Counter, Count, tap("extra_choices_total")}

	TapTTFT = &Signal{"tap_ttft", "TTFT at the tap", Histogram, Seconds, tap("time_to_first_token_seconds")}
	TapITL  = &Signal{"tap_itl", "ITL at the tap", Histogram, Seconds, tap("inter_token_latency_seconds")}
	TapTPOT = &Signal{"tap_tpot", "TPOT at the tap", Histogram, Seconds, tap("time_per_output_token_seconds")}
	TapE2E  = &Signal{"tap_e2e", "End to end at the tap", Histogram, Seconds, tap("request_duration_seconds")}
)

// AtTap gives, for an engine's latency, the signal that replaces it where the
// tap covers the traffic.
var AtTap = map[*Signal]*Signal{TTFT: TapTTFT, ITL: TapITL, TPOT: TapTPOT, E2E: TapE2E}

// TapEdges returns the tap's bucket edges for an engine's latency, before the
// objectives' targets are added. They include vLLM's, so that the two can be
// combined. From 40 ms to 2 s those of TTFT are at most 3% apart.
func TapEdges(latency *Signal) []float64 {
	edges := slices.Clone(VLLMEdges[latency])
	switch latency {
	case TTFT:
		for ms := 40.0; ms < 2000; ms += math.Floor(ms * 0.03) {
			edges = append(edges, ms/1000)
		}
		edges = append(edges, 0.015, 0.025, 0.03, 0.035, 2, 3, 4)
	case ITL, TPOT:
		edges = append(edges, 0.002, 0.005, 0.0075, 0.015, 0.02, 0.03, 0.04, 0.06)
	}
	slices.Sort(edges)
	return slices.Compact(edges)
}
