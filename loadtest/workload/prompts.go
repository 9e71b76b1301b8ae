package workload

import (
	"bufio"
	"fmt"
	"math"
	"slices"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/textfile"
)

// A prompt is one entry of a prompt file. It has at least one turn.
type prompt struct {
	// before holds the messages that precede the first turn's.
	before []openai.Message
	turns  []turn
}

// A turn is a user's message, and what the file says of the reply, or 0.
type turn struct {
	question                 string
	outputTokens, replyBytes int
}

func (w *Workload) openPrompts() error {
	o := w.options
	file, err := textfile.Read(o.PromptFile, func(r *bufio.Reader) (*promptFile, error) { return readPrompts(r, o.Turns) })
	if err != nil {
		return err
	}
	if o.Turns > 1 && !slices.ContainsFunc(file.prompts, func(p prompt) bool { return len(p.turns) > 1 }) {
		return fmt.Errorf("%s has no ShareGPT conversation with a second turn; leave out the number of turns", o.PromptFile)
	}
	w.prompts, w.skipped = file.prompts, file.skipped
	return nil
}

// A fileSession sends an entry behind a tag of a few words. The tag is the same
// for one lap through the file, so entries share just the prefixes that they share
// in the file, and nothing with another lap or salt.
type fileSession struct{ conversation }

func (s *fileSession) prompt() *prompt { return &s.source.prompts[s.number%len(s.source.prompts)] }

func (s *fileSession) NeedsReply() bool { return len(s.prompt().turns) > 1 }

func (s *fileSession) Next(reply string) (Request, bool) {
	p := s.prompt()
	if s.turn == len(p.turns) {
		return Request{}, false
	}
	t := p.turns[s.turn]
	r := Request{OutputTokens: s.key().sub(choiceBranch).sub(replyLength).upTo(s.source.options.LeastOutputTokens, s.source.options.OutputTokens)}
	if t.outputTokens > 0 {
		r.OutputTokens = t.outputTokens
	} else if t.replyBytes > 0 {
		r.OutputTokens = int(math.Ceil(s.source.calibration.tokensIn(t.replyBytes)))
	}
	if s.turn > 0 {
		r.Messages = s.followUp(reply, t.question)
		return s.send(r)
	}
	tag := s.source.root.at(lapBranch, s.number/len(s.source.prompts)).text(keyWords)
	r.Messages = append(slices.Clip(p.before), user(t.question))
	r.Messages[0].Content = tag + "\n" + r.Messages[0].Content
	return s.send(r)
}
