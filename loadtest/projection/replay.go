package projection

import (
	"encoding/binary"
	"hash/fnv"

	"gpubooster/internal/forecast"
	"gpubooster/internal/perfmodel"
	"gpubooster/loadtest/trace"
)

// Replay returns the traffic of a trace at its own pace.
func Replay(t *trace.Trace) forecast.Traffic {
	blockSize := forecast.NewServer().BlockSize
	requests := make([]perfmodel.Request, len(t.Requests))
	for i, row := range t.Requests {
		requests[i] = perfmodel.Request{
			ArrivedAt: row.At, PromptTokens: max(row.InputTokens, 1), OutputTokens: max(row.OutputTokens, 1),
			Spans: spansOf(row, t.BlockTokens, blockSize),
		}
	}
	return forecast.Replaying(requests)
}

// spansOf turns the whole blocks of a trace into spans of an engine's blocks, each keyed by all ids up to it.
func spansOf(row trace.Request, traceBlock, engineBlock int) []perfmodel.Span {
	spans, prefix, from := make([]perfmodel.Span, 0, len(row.Blocks)), fnv.New64a(), 0
	var id [8]byte
	for i, block := range row.Blocks {
		binary.LittleEndian.PutUint64(id[:], uint64(block))
		prefix.Write(id[:])
		end := (i + 1) * traceBlock
		if to := end / engineBlock; end <= row.InputTokens && to > from {
			spans, from = append(spans, perfmodel.Span{Key: prefix.Sum64(), From: from, To: to}), to
		}
	}
	return spans
}
