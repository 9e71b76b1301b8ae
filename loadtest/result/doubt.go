package result

import (
	"fmt"
	"maps"
	"slices"

	"gpubooster/internal/catalog"
)

// A Doubt says why the stream of a successful reply cannot be taken at face value.
type Doubt string

// The doubts. A reply has the first that applies.
const (
	Buffered        Doubt = "buffered"          // It was held back, and came at once or in bunches.
	Undercounted    Doubt = "undercounted"      // It had more chunks than the server counted tokens.
	Unstreamed      Doubt = "unstreamed_tokens" // The server counted more tokens than its text can hold.
	HiddenReasoning Doubt = "hidden_reasoning"  // The server counted reasoning tokens, and sent none.
	Overlong        Doubt = "overlong"          // It had more tokens than were asked for.
)

// Hides reports whether a reply with this doubt gives no sample of a latency.
func (d Doubt) Hides(s *catalog.Signal) bool {
	if s == catalog.TPOT {
		return d == Buffered || d == Undercounted || d == Unstreamed
	}
	return s == catalog.ITL && d == Buffered
}

var doubtNotes = map[Doubt]string{
	Buffered: "were buffered on the way, and came at once or in bunches. They give no ITL or TPOT, and their TTFT includes the hold. " +
		"Turn off response buffering in the gateway, or test the engine directly.",
	Undercounted: "had more chunks than the server counted tokens. They give no TPOT, and output tokens a second may be too low.",
	Unstreamed: "had far less text than the server counted tokens, as when reasoning is hidden. They give no TPOT, " +
		"and output tokens a second include tokens that no client saw.",
	HiddenReasoning: "had hidden reasoning tokens. TTFT includes the reasoning, TPOT is that of the visible tokens, and output tokens a second count both.",
	Overlong:        "were longer than asked. If the server ignores max_tokens, try --max-completion-tokens.",
}

func (r *Run) doubtCaveats() (notes []string) {
	for _, d := range slices.Sorted(maps.Keys(r.Doubts)) {
		if note, isKnown := doubtNotes[d]; isKnown {
			notes = append(notes, fmt.Sprintf("%d of %d replies %s", r.Doubts[d], r.Requests.OK, note))
		}
	}
	return notes
}

// tolerableDoubt is the share of replies that may give no sample of a latency which is to pass.
const tolerableDoubt = 0.05

// isInDoubt reports whether too many replies gave no sample of a latency for the others to stand for them.
func (r *Run) isInDoubt(s *catalog.Signal) bool {
	hidden := 0
	for d, n := range r.Doubts {
		if d.Hides(s) {
			hidden += n
		}
	}
	return float64(hidden) > tolerableDoubt*float64(r.Requests.OK)
}

// addDoubts returns counts with n more replies under d.
func addDoubts(counts map[Doubt]int, d Doubt, n int) map[Doubt]int {
	if counts == nil {
		counts = map[Doubt]int{}
	}
	counts[d] += n
	return counts
}

// worstTPOT returns the request's TPOT or, where a doubt hides it, the most that it can have been.
func (r *Record) worstTPOT() *float64 {
	if r.Doubt.Hides(catalog.TPOT) && r.Latency != nil {
		return new(*r.Latency / float64(max(r.ActualOutputTokens-1, 1)))
	}
	return r.TPOT
}
