package compare

import (
	"slices"
	"time"

	"gpubooster/loadtest/result"
)

// Latest parts our runs of the latest invocation from the earlier ones. Other tools' files name no
// invocation, so all of them count as latest. Of runs from releases that named none, and only if
// there are no others, the last of each scenario does.
func Latest(runs []*result.Run) (latest, earlier []*result.Run) {
	var newest time.Time
	for _, r := range runs {
		if r.Invocation.After(newest) {
			newest = r.Invocation
		}
	}
	for _, r := range runs {
		supersedes := func(other *result.Run) bool {
			return other.Tool == result.Tool && other.Start.After(r.Start) && IsSameScenario(r, other)
		}
		isEarlier := r.Invocation.Before(newest) || newest.IsZero() && slices.ContainsFunc(runs, supersedes)
		if r.Tool == result.Tool && isEarlier {
			earlier = append(earlier, r)
		} else {
			latest = append(latest, r)
		}
	}
	return latest, earlier
}

// LatestOfEach returns the latest runs of each scenario.
func LatestOfEach(runs []*result.Run) (latest []*result.Run) {
	for _, group := range GroupRepeats(runs) {
		group, _ = Latest(group)
		latest = append(latest, group...)
	}
	return latest
}

// Flaw says why a run's figures are not the server's, or gives "".
func Flaw(r *result.Run) string {
	hasNoTokens := r.Requests.OK > 0 && r.OutputTokens != nil && *r.OutputTokens == 0
	switch {
	case r.Interrupted:
		return "it was stopped before its end, or lacks a shard"
	case r.ClientLimited != "":
		return "the load tester was the limit, not the server: " + r.ClientLimited
	case hasNoTokens && !r.Scenario.IsPooling():
		return "its replies had no tokens"
	default:
		return ""
	}
}
