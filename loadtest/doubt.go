package loadtest

import (
	"slices"
	"time"

	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
)

const (
	// No engine makes the tokens of one reply this close together.
	impossibleGap = 100 * time.Microsecond
	// A gateway that passes on a held reply chunk by chunk is faster than this. So are a few
	// engines, but their replies take more than replayShare of the whole request.
	replayGap, replayShare = time.Millisecond, 0.05
	// A reply of fewer tokens can arrive in one piece by chance.
	leastTelling = 4
	// A reply came in bunches if this share of at least leastBunched gaps is impossible.
	bunchedShare, leastBunched = 0.75, 16
)

// doubt compares a successful reply with its usage and with the limit that was asked for,
// which is 0 if unknown. It returns "" if they agree.
func doubt(e *client.Exchange, asked int) result.Doubt {
	if e.Usage == nil {
		if isBuffered(e, e.Chunks) {
			return result.Buffered
		}
		return ""
	}
	counted := e.Usage.Completion
	visible := counted - e.HiddenReasoning()
	switch {
	case isBuffered(e, max(visible, e.Chunks)):
		return result.Buffered
	case e.Chunks > counted+counted/10+2: // A tool call can take a few chunks more than it has tokens.
		return result.Undercounted
	case hasUnstreamedTokens(e, visible):
		return result.Unstreamed
	case visible < counted:
		return result.HiddenReasoning
	case asked > 0 && counted > (asked+1)*(1+e.ExtraChoices): // Some servers count the end mark.
		return result.Overlong
	default:
		return ""
	}
}

// isBuffered reports whether something held back a reply of so many tokens. Chunks
// that arrive together because this process stalled are no sign of that.
func isBuffered(e *client.Exchange, tokens int) bool {
	if tokens < leastTelling || e.Chunks == 0 {
		return false
	}
	if len(e.Gaps) == 0 {
		return e.ExtraChoices == 0 || e.Chunks == 1
	}
	wait, span := e.First.Sub(e.Sent), e.Last.Sub(e.First)
	meanGap := span / time.Duration(len(e.Gaps))
	isReplayed := meanGap < replayGap && span.Seconds() < replayShare*(wait+span).Seconds()
	if meanGap < impossibleGap || isReplayed {
		return e.Behind <= wait/2
	}
	impossible := 0
	for _, gap := range e.Gaps {
		if gap < impossibleGap {
			impossible++
		}
	}
	isBunched := len(e.Gaps) >= leastBunched && float64(impossible) >= bunchedShare*float64(len(e.Gaps))
	return isBunched && e.Behind <= slices.Max(e.Gaps)/2
}

// hasUnstreamedTokens reports whether the server counts more tokens than its chunks can have held.
// Speculative decoding also has more tokens than chunks, but with the text to match.
func hasUnstreamedTokens(e *client.Exchange, tokens int) bool {
	// Text has about four bytes a token. Under two it is hardly text.
	const leastBytes, fewBytes = 2, 3
	surplus := tokens - e.Chunks
	if surplus < max(leastTelling, e.Chunks/4) {
		return false
	}
	if e.TextBytes < leastBytes*tokens {
		return true
	}
	if e.TextBytes >= fewBytes*tokens || e.Chunks < 2 {
		return false
	}
	timeToMakeThem := e.Last.Sub(e.First) / time.Duration(e.Chunks-1) * time.Duration(surplus)
	return e.First.Sub(e.Sent) > timeToMakeThem/2
}
