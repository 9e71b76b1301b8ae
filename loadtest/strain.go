package loadtest

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
)

const (
	// A request is strained if it went out, or its reply lay unread, for this long.
	tolerableLag = 25 * time.Millisecond
	// A run is client-limited if more than this share of its requests was.
	tolerableShare = 0.1
)

// strain counts the signs that this process could not keep up.
type strain struct{ requests, late, behind int }

func (s *strain) add(a *attempt) {
	s.requests++
	if a.late > tolerableLag {
		s.late++
	}
	if a.Behind > tolerableLag {
		s.behind++
	}
}

// verdict says why the load tester limited the run, or "" if it did not.
func (s *strain) verdict(run *result.Run) string {
	const advice = "give it more CPU, or spread the run with --shard"
	share := func(n int) float64 { return float64(n) / float64(s.requests) }
	switch fault := run.Failures[string(client.ClientFault)]; {
	case fault != nil:
		return fmt.Sprintf("it could not send %s", report.Plural(fault.Count, "request"))
	case s.late > 1 && share(s.late) > tolerableShare:
		return fmt.Sprintf("it sent %s of the requests over %s late; %s", report.Quantity(share(s.late), catalog.Ratio), tolerableLag, advice)
	case s.behind > 1 && share(s.behind) > tolerableShare:
		return fmt.Sprintf("it left %s of the replies unread for over %s; %s", report.Quantity(share(s.behind), catalog.Ratio), tolerableLag, advice)
	default:
		return ""
	}
}
