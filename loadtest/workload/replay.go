package workload

import (
	"fmt"
	"slices"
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
	latest := map[int]int{} // The chain of each session's last row.
	for i := range t.Requests {
		row := &t.Requests[i]
		if row.RepeatsReply {
			chain := &w.chains[latest[row.Session]]
			*chain = append(*chain, row)
		} else {
			latest[row.Session], w.chains = len(w.chains), append(w.chains, []*trace.Request{row})
		}
	}
	return nil
}

// A traceSession is one row, and any that repeat its reply in turn. Other rows do not wait for an
// earlier turn, as that would change the trace's timing, and their blocks already repeat what it said.
type traceSession struct {
	conversation
	rows []*trace.Request
}

func (s *traceSession) At() time.Duration { return s.rows[0].At }

func (s *traceSession) Pause(turn int) time.Duration {
	speed := s.source.options.TraceSpeed
	if speed == 0 {
		return 0
	}
	return time.Duration(float64(s.rows[turn].Pause) / speed)
}

func (s *traceSession) NeedsReply() bool { return len(s.rows) > 1 }

func (s *traceSession) Next(reply string) (Request, bool) {
	if s.turn == len(s.rows) {
		return Request{}, false
	}
	row := s.rows[s.turn]
	r := Request{InputTokens: row.InputTokens, OutputTokens: max(1, row.OutputTokens), Turn: row.Turn, Blocks: row.Blocks}
	if o := s.source.options; o.OutputIsStated {
		r.OutputTokens = o.outputLengths().draw(s.source.root.at(choiceBranch, row.Session).at(replyBranch, row.Turn))
	}
	if s.turn == 0 {
		r.Messages = []openai.Message{user(s.opening(row))}
	} else {
		r.Messages = s.followUp(reply, s.question(row))
	}
	s.turn, s.last = s.turn+1, r
	return r, true
}

// question fills what a prompt has beyond the last one and its reply.
func (s *traceSession) question(row *trace.Request) string {
	before, c := s.rows[s.turn-1], s.source.calibration
	tokens := float64(row.InputTokens-before.InputTokens-before.OutputTokens) - 2*c.PerMessage
	return s.key().at(ownBranch, row.Turn).text(max(1, c.words(tokens)))
}

func (s *traceSession) opening(row *trace.Request) string {
	c := s.source.calibration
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
	return t.String()
}
