package forecast

import (
	"slices"
	"time"

	"gpubooster/internal/perfmodel"
)

// Replaying returns the traffic of some requests, at least one, in order of ArrivedAt from 0.
// Their Spans are in blocks of the server's size.
func Replaying(requests []perfmodel.Request) Traffic {
	count := float64(len(requests))
	t := Traffic{Replay: requests, Requests: len(requests), Rate: count / max(requests[len(requests)-1].ArrivedAt.Seconds(), 1)}
	for i := range requests {
		t.Prompt.Mean += float64(requests[i].PromptTokens) / count
		t.Output.Mean += float64(requests[i].OutputTokens) / count
	}
	return t
}

// replayLoad shortens any request that the KV cache could not hold. A closed loop keeps only their order.
func (t Traffic) replayLoad(s perfmodel.Settings) perfmodel.Load {
	requests, room := slices.Clone(t.Replay), s.KVBlocks*s.BlockSize
	for i := range requests {
		r := &requests[i]
		r.PromptTokens = min(r.PromptTokens, room-1)
		r.OutputTokens = min(r.OutputTokens, room-r.PromptTokens)
		for len(r.Spans) > 0 && r.Spans[len(r.Spans)-1].To*s.BlockSize > r.PromptTokens {
			r.Spans = r.Spans[:len(r.Spans)-1]
		}
		if t.Streams > 0 {
			r.ArrivedAt = t.RampUp * time.Duration(min(i, t.Streams)) / time.Duration(t.Streams)
		}
	}
	return perfmodel.Load{Requests: requests, Streams: t.Streams}
}
