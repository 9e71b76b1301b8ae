package analyzer

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
)

// Tap says what the latency tap saw of a scope's traffic.
type Tap struct {
	Share float64 `json:"share_of_traffic"`
	// UsedFor lists what comes from it and not from the engines.
	UsedFor []string `json:"used_for"`
}

func tapOf(g *measure.Group) *Tap {
	if g.Tap == nil {
		return nil
	}
	t := &Tap{Share: g.Tap.Share, UsedFor: []string{}}
	for _, s := range g.Tap.Latencies {
		t.UsedFor = append(t.UsedFor, s.Name)
	}
	if g.Tap.Errors {
		t.UsedFor = append(t.UsedFor, catalog.RequestErrorRatio.Name, catalog.RequestAbandonedRatio.Name)
	}
	return t
}

// String says where latencies and failures come from.
func (t *Tap) String() string {
	switch {
	case t == nil:
		return ""
	case len(t.UsedFor) == 0:
		return fmt.Sprintf("not used, since it sees only %s of the traffic", percent(t.Share))
	case !slices.Contains(t.UsedFor, catalog.TTFT.Name):
		return "gives " + strings.Join(t.UsedFor, ", ") + ", but not TTFT, since not every reply is streamed"
	default:
		return "gives " + strings.Join(t.UsedFor, ", ")
	}
}
