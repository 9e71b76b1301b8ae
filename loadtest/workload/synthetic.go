package workload

import (
	"math"

	"gpubooster/internal/openai"
)

// blockTokens is the size of made-up blocks, and vLLM's default.
const blockTokens = 16

// A syntheticSession opens with a prompt of the asked length. Each later turn
// adds the reply, and as many tokens as the first turn did not share.
type syntheticSession struct{ conversation }

func (s *syntheticSession) NeedsReply() bool { return s.source.options.Turns > 1 }

func (s *syntheticSession) Next(reply string) (Request, bool) {
	o, c := s.source.options, s.source.calibration
	if s.turn == o.Turns {
		return Request{}, false
	}
	// The shared beginning has one length, whatever that of a prompt.
	shared := int(math.Round(o.SharedPrefix * o.inputLengths().mean()))
	o.InputTokens, o.OutputTokens = o.inputLengths().draw(s.choice(promptLength)), o.outputLengths().draw(s.choice(replyLength))
	shared = min(shared, o.InputTokens)
	// Prefixes taken in turn would fall in step with shards and round-robin routing.
	prefix := s.source.root.at(prefixBranch, int(s.key().sub(choiceBranch)%key(o.Prefixes)))
	own := s.key().at(ownBranch, s.turn)

	r := Request{InputTokens: o.InputTokens, OutputTokens: o.OutputTokens}
	if s.turn == 0 {
		words := c.promptWords(o.InputTokens)
		t := newText(words).fill(prefix, min(words, c.words(float64(shared)))).fill(own, words)
		r.Messages = []openai.Message{user(t.String())}
	} else {
		template := 2 * c.PerMessage
		added := max(o.InputTokens-shared, int(math.Ceil(template+c.perWord())))
		r.InputTokens = s.last.InputTokens + o.OutputTokens + added
		r.Messages = s.followUp(reply, own.text(max(1, c.words(float64(added)-template))))
	}
	if o.Turns > 1 || shared > 0 {
		r.Blocks = s.blocks(prefix, shared, r.InputTokens)
	}
	return s.send(r)
}

// blocks names each block after where it ends, and whose text is there.
func (s *syntheticSession) blocks(prefix key, shared, tokens int) []int64 {
	ids := make([]int64, (tokens+blockTokens-1)/blockTokens)
	own := s.key()
	for i := range ids {
		end, owner := min((i+1)*blockTokens, tokens), own
		if end <= shared {
			owner = prefix
		}
		ids[i] = int64(owner.at(blockBranch, end) >> 1)
	}
	return ids
}
