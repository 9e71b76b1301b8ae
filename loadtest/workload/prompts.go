package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"gpubooster/internal/openai"
)

// A prompt is one entry of a prompt file.
type prompt struct {
	// opening is the first request's messages. There is at least one.
	opening []openai.Message
	// turns has that request, without a question, and then the later ones.
	turns  []turn
	fields openai.Fields
	// tagAt is the message of the opening that takes the lap's tag.
	tagAt int
}

// A turn is a user's message, and what the file says of the reply, or 0.
type turn struct {
	question                 string
	outputTokens, replyBytes int
}

func oneTurn(messages ...openai.Message) prompt {
	return prompt{opening: messages, turns: make([]turn, 1)}
}

func (w *Workload) openPrompts() error {
	o := &w.options
	file, err := readPromptFile(*o)
	if err != nil {
		return err
	}
	if o.API == "" {
		o.API = file.api
	}
	if err := file.checkFor(*o); err != nil {
		return fmt.Errorf("%s: %w", o.PromptFile, err)
	}
	placeTags(file.prompts)
	w.prompts, w.skipped = file.prompts, file.skipped
	w.models, w.unsentColumns = slices.Sorted(maps.Keys(file.models)), slices.Sorted(maps.Keys(file.unsent))
	return nil
}

// checkFor refuses a file that the options could not send whole.
func (f *promptFile) checkFor(o Options) error {
	isRich := func(p prompt) bool {
		return slices.ContainsFunc(p.opening, func(m openai.Message) bool { return len(m.Fields) > 0 })
	}
	switch {
	case o.Turns > 1 && !slices.ContainsFunc(f.prompts, func(p prompt) bool { return len(p.turns) > 1 }):
		return errors.New("no conversation has a second turn; leave out the number of turns")
	case o.API == openai.Rerank && (f.api != openai.Rerank || slices.ContainsFunc(f.prompts, func(p prompt) bool { return len(p.opening) < 2 })):
		return errors.New(`expected "query" and "documents" in every entry, for the rerank API`)
	case o.API != "" && o.API != openai.Chat && slices.ContainsFunc(f.prompts, isRich):
		return fmt.Errorf("the %s API takes only text, and the messages hold more; use the chat API", o.API)
	}
	return nil
}

// placeTags puts each tag behind a system prompt that entries share, which a cache holds
// in real use too. It goes before one that is an entry's own, which no cache would hold.
func placeTags(prompts []prompt) {
	systemOf := func(p *prompt) []openai.Message {
		n := slices.IndexFunc(p.opening, func(m openai.Message) bool { return !isSystem(m.Role) })
		return p.opening[:max(n, 0)]
	}
	// A system prompt can be several messages, of which only the first are shared.
	type place struct {
		index int
		text  string
	}
	uses := map[place]int{}
	for i := range prompts {
		for j, m := range systemOf(&prompts[i]) {
			uses[place{j, m.Content}]++
		}
	}
	for i := range prompts {
		p := &prompts[i]
		for j, m := range systemOf(p) {
			if len(prompts) > 1 && uses[place{j, m.Content}] == 1 {
				break
			}
			p.tagAt++
		}
	}
}

func isSystem(role string) bool { return role == "system" || role == "developer" }

// A fileSession sends an entry with a tag of a few words. The tag is the same for one
// lap through the file, so entries share just the prefixes that they share in the file.
// With another lap or salt they share only a common system prompt.
type fileSession struct{ conversation }

func (s *fileSession) prompt() *prompt { return &s.source.prompts[s.number%len(s.source.prompts)] }

func (s *fileSession) NeedsReply() bool { return len(s.prompt().turns) > 1 }

func (s *fileSession) Next(reply string) (Request, bool) {
	p := s.prompt()
	if s.turn == len(p.turns) {
		return Request{}, false
	}
	t := p.turns[s.turn]
	r := Request{OutputTokens: s.outputTokens(t), Fields: p.fields}
	if s.turn > 0 {
		r.Messages = s.followUp(reply, t.question)
		return s.send(r)
	}
	tag := s.source.root.at(lapBranch, s.number/len(s.source.prompts)).text(keyWords)
	r.Messages = slices.Clone(p.opening)
	for i, m := range r.Messages {
		// Each input for embeddings is a prompt of its own.
		if i == p.tagAt || s.source.options.API == openai.Embeddings {
			r.Messages[i] = tagged(m, tag)
		}
	}
	return s.send(r)
}

func (s *fileSession) outputTokens(t turn) int {
	switch o := s.source.options; {
	case o.API.IsPooling():
		return 0
	case o.OutputIsStated || t.outputTokens+t.replyBytes == 0:
		return o.outputLengths().draw(s.choice(replyLength))
	case t.outputTokens > 0:
		return t.outputTokens
	default:
		return int(math.Ceil(s.source.calibration.tokensIn(t.replyBytes)))
	}
}

// tagged returns the message with a tag before its content. A tag needs no escaping in JSON.
func tagged(m openai.Message, tag string) openai.Message {
	m.Content = tag + "\n" + m.Content
	if content, isKept := m.Fields["content"]; isKept {
		m.Fields = maps.Clone(m.Fields)
		if content[0] == '[' {
			m.Fields["content"] = append(json.RawMessage(`[{"type":"text","text":"`+tag+`"},`), content[1:]...)
		} else {
			delete(m.Fields, "content") // It was null.
		}
	}
	return m
}
