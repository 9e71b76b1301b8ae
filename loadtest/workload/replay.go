package workload

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/trace"
)

// openTrace keeps the conversations that fall to this shard.
func (w *Workload) openTrace() error {
	o := w.options
	t, err := trace.Read(o.TraceFile)
	if err != nil {
		return err
	}
	t.Requests = slices.DeleteFunc(t.Requests, func(r trace.Request) bool { return r.Session%o.Shards != o.Shard })
	if len(t.Requests) == 0 {
		return fmt.Errorf("%s has no conversation left for shard %d; use fewer than %d shards", o.TraceFile, o.Shard, o.Shards)
	}
	w.trace, w.skipped = t, t.Failed
	return nil
}

// A traceSession is one row. It does not wait for an earlier turn, as that would
// change the trace's timing, and its blocks already repeat what that turn said.
type traceSession struct {
	source *source
	row    *trace.Request
	sent   bool
}

func (s *traceSession) ID() string { return strconv.Itoa(s.row.Session) }

func (s *traceSession) At() time.Duration { return s.row.At }

func (*traceSession) Pause(int) time.Duration { return 0 }

func (*traceSession) NeedsReply() bool { return false }

func (s *traceSession) Next(string) (Request, bool) {
	if s.sent {
		return Request{}, false
	}
	s.sent = true
	row, c := s.row, s.source.calibration
	words := c.promptWords(row.InputTokens)
	t := newText(words)
	// A block's text follows from all ids up to it. Its end is placed from the start
	// of the prompt, so that rounding does not add up.
	block := s.source.root.sub(blockBranch)
	for i, id := range row.Blocks {
		block = block.sub(blockBranch).sub(uint64(id))
		t.fill(block, min(words, c.words(float64((i+1)*s.source.trace.BlockTokens))))
	}
	t.fill(s.source.root.at(ownBranch, row.Session).at(ownBranch, row.Turn), words)
	outputTokens := max(1, row.OutputTokens)
	if o := s.source.options; o.OutputIsStated {
		outputTokens = o.outputLengths().draw(s.source.root.at(choiceBranch, row.Session).at(replyBranch, row.Turn))
	}
	return Request{
		Messages:     []openai.Message{user(t.String())},
		InputTokens:  row.InputTokens,
		OutputTokens: outputTokens,
		Turn:         row.Turn,
		Blocks:       row.Blocks,
	}, true
}
