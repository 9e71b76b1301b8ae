package analyzer

import (
	"gpubooster/analyzer/measure"
	"gpubooster/internal/figure"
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
	t := &Tap{Share: g.Tap.TapShare, UsedFor: []string{}}
	for _, s := range g.Tap.Latencies {
		t.UsedFor = append(t.UsedFor, s.Name)
	}
	if g.Tap.SeesAll {
		t.UsedFor = append(t.UsedFor, figure.ErrorRatio.Name, figure.AbandonedRatio.Name)
	}
	return t
}
