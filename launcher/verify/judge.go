package verify

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/openai"
)

// A Result is the outcome of a check.
type Result struct {
	Verdict catalog.CacheVerdict `json:"verdict"`
	Reason  string               `json:"reason"`
	// Noise is the largest shift of an answer from the GPU's cache, and Limit the
	// shift above which an answer from the tier counts as changed.
	Noise   float64      `json:"noise"`
	Limit   float64      `json:"limit"`
	Prompts []Comparison `json:"prompts"`

	// Interrupted is true if a request failed before the check had all its answers.
	Interrupted bool `json:"-"`
}

// A Comparison is what became of one prompt. A shift is the mean change, from the cold
// answer, of the log-probabilities of the likeliest tokens.
type Comparison struct {
	Tokens int  `json:"tokens"`
	OnEdge bool `json:"on_chunk_edge"`
	// FromTier is how many tokens the second tier is proved to have supplied.
	FromTier     int     `json:"tokens_from_tier"`
	ControlShift float64 `json:"control_shift"`
	TierShift    float64 `json:"tier_shift"`
	SameTokens   bool    `json:"same_tokens"`
	Changed      bool    `json:"changed"`
}

// Failed returns the result of a check that an error has cut off.
func Failed(err error) Result {
	reason := err.Error()
	if openai.StatusOf(err) == http.StatusBadRequest {
		reason += "; the server must take token ids and logprobs on that route"
	}
	return Result{Verdict: catalog.CacheNotChecked, Reason: reason, Prompts: []Comparison{}, Interrupted: true}
}

const (
	// leastLimit is one step of a bfloat16 logit between 32 and 64, and two steps
	// between 16 and 32. Rounding alone can shift an answer so far, even where no control moved.
	leastLimit = 0.25
	// noiseFactor is how far past the noisiest control an answer must move to count as changed.
	noiseFactor = 3
	// mostNoise is a shift at which a server's own answers are too unsteady to clear any cache.
	mostNoise = 0.5
	// leastChanged is how many changed answers prove corruption. One may be a rare
	// numeric event, such as a token that is routed to another expert.
	leastChanged = 2
)

// A trial is one prompt with its three answers.
type trial struct {
	prompt
	cold, control, restored answer
}

// tierTokens returns how many tokens of an answer's prompt are proved to have come
// from the second tier. gpuHasNone says that the GPU's cache cannot have had them.
func (a answer) tierTokens(gpuHasNone bool) int {
	switch {
	case a.fromTier != nil && a.alone:
		return *a.fromTier
	// Other clients move the counter too, so it needs the reply's own count beside it.
	case a.cached == nil || !gpuHasNone:
		return 0
	case a.fromTier != nil:
		return min(*a.fromTier, *a.cached)
	default:
		return *a.cached
	}
}

func (a answer) isUncached() bool { return a.cached != nil && *a.cached == 0 }

func judge(trials []trial, marker trial) Result {
	r := Result{}
	// A tier that stores single blocks brings the marker back, and its counter then shows that.
	markerFromTier := marker.restored.fromTier != nil && *marker.restored.fromTier > 0
	evicted := marker.restored.isUncached() || markerFromTier
	for _, t := range trials {
		c := Comparison{
			Tokens: len(t.tokens), OnEdge: t.onEdge, FromTier: t.restored.tierTokens(evicted),
			ControlShift: shift(t.cold, t.control), TierShift: shift(t.cold, t.restored), SameTokens: slices.Equal(t.cold.Tokens, t.restored.Tokens),
		}
		// A tier also supplies what the GPU lacks of a control: the last block of a prompt on
		// a chunk's edge, or all of it without prefix caching. Such a control shows no mere noise.
		if !t.onEdge && t.control.tierTokens(marker.control.isUncached()) == 0 {
			r.Noise = max(r.Noise, c.ControlShift)
		}
		r.Prompts = append(r.Prompts, c)
	}

	r.Limit = max(leastLimit, noiseFactor*r.Noise)
	var changed int
	supplied := map[bool]int{} // By whether the prompt ends on an edge.
	for i, c := range r.Prompts {
		if isMostlyFromTier := 3*c.FromTier >= c.Tokens; isMostlyFromTier {
			supplied[c.OnEdge]++
			if c.TierShift > r.Limit {
				r.Prompts[i].Changed = true
				changed++
			}
		}
	}
	r.Verdict, r.Reason = r.conclude(changed, supplied[true], supplied[false])
	return r
}

func (r Result) conclude(changed, onEdge, offEdge int) (catalog.CacheVerdict, string) {
	const leastOfEachKind = promptCount / 3
	supplied := onEdge + offEdge
	switch {
	case changed >= leastChanged:
		return catalog.CacheCorrupt, fmt.Sprintf("%d of %d answers from the second tier changed by more than numeric noise explains", changed, supplied)
	case min(onEdge, offEdge) < leastOfEachKind:
		return catalog.CacheNotChecked, fmt.Sprintf("a second tier is proved to have supplied only %d of %d prompts; "+
			"the server has none, it has dropped them, or neither its metrics nor cached_tokens (--enable-prompt-tokens-details) show it", supplied, len(r.Prompts))
	case r.Noise > mostNoise:
		return catalog.CacheNotChecked, fmt.Sprintf("answers shift by %.2f even without the second tier, which would hide a fault; try again with less other traffic", r.Noise)
	case changed > 0:
		return catalog.CacheNotChecked, "one answer from the second tier changed, which proves neither a fault nor its absence; try again"
	default:
		return catalog.CacheSound, fmt.Sprintf("all %d answers from the second tier stayed within numeric noise", supplied)
	}
}

// shift compares two answers at each position up to the first token in which they
// differ. After that their contexts differ, and so must everything else.
func shift(a, b answer) float64 {
	var sum float64
	var positions int
	for i := range min(len(a.Tokens), len(b.Tokens)) {
		sum += (distance(a.Logprobs[i], b.Logprobs[i]) + distance(b.Logprobs[i], a.Logprobs[i])) / 2
		positions++
		if a.Tokens[i] != b.Tokens[i] {
			break
		}
	}
	return sum / float64(max(1, positions))
}

// distance is the mean change of the log-probabilities of from's tokens. A token that
// is not among to's has fallen at least to the lowest of those.
func distance(from, to map[string]float64) float64 {
	if len(from) == 0 || len(to) == 0 {
		return 0
	}
	lowest := slices.Min(slices.Collect(maps.Values(to)))
	var sum float64
	for token, was := range from {
		is, listed := to[token]
		if !listed {
			is = min(was, lowest)
		}
		sum += math.Abs(was - is)
	}
	return sum / float64(len(from))
}
