package workload

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/textfile"
	"gpubooster/loadtest/trace"
)

const wantEntry = `expected a JSON object with "prompt", "messages" or "conversations"`

var errText = errors.New(`expected a prompt or content to be a string, or a list of parts of type "text"`)

// An entry is a line or a list item of a prompt file.
type entry struct {
	Prompt   content `json:"prompt"`
	Messages []struct {
		Role    string  `json:"role"`
		Content content `json:"content"`
	} `json:"messages"`
	Conversations []struct {
		From  string `json:"from"`
		Value string `json:"value"`
	} `json:"conversations"`

	OutputTokens        json.Number `json:"output_tokens"`
	OutputLength        json.Number `json:"output_length"`
	MaxTokens           json.Number `json:"max_tokens"`
	MaxCompletionTokens json.Number `json:"max_completion_tokens"`
}

// content is a string, or OpenAI's list of parts if they are all text.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(c)) == nil {
		return nil
	}
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		return errText
	}
	texts := make([]string, len(parts))
	for i, p := range parts {
		if p.Type != "text" {
			return errText
		}
		texts[i] = p.Text
	}
	*c = content(strings.Join(texts, "\n"))
	return nil
}

type promptFile struct {
	prompts  []prompt
	skipped  int
	maxTurns int
}

// readPrompts reads JSON lines or a JSON list. It keeps only the text that will
// be sent, which is a small part of a ShareGPT file.
func readPrompts(r *bufio.Reader, maxTurns int) (*promptFile, error) {
	f, each := &promptFile{maxTurns: maxTurns}, textfile.Lines
	if textfile.First(r) == '[' {
		each = items
	}
	if err := each(r, f.add); err != nil {
		return nil, err
	}
	if len(f.prompts) == 0 {
		return nil, errors.New("the file has no prompts; " + wantEntry)
	}
	return f, nil
}

// items calls each with every item of a JSON list.
func items(r *bufio.Reader, each func([]byte) error) error {
	list := json.NewDecoder(r)
	if _, err := list.Token(); err != nil {
		return err
	}
	var item json.RawMessage
	n := 1
	for ; list.More(); n++ {
		if err := list.Decode(&item); err != nil {
			return fmt.Errorf("item %d: %w; expected a whole JSON list", n, err)
		}
		if err := each(item); err != nil {
			return fmt.Errorf("item %d: %w", n, err)
		}
	}
	if _, err := list.Token(); err != nil {
		return fmt.Errorf("item %d: expected the end of the list; is the file cut short?", n)
	}
	if _, err := list.Token(); !errors.Is(err, io.EOF) {
		return fmt.Errorf("expected nothing after the list of %d items", n-1)
	}
	return nil
}

func (f *promptFile) add(data []byte) error {
	if !utf8.Valid(data) {
		return errors.New("expected UTF-8; save the file in that encoding")
	}
	var e entry
	err := json.Unmarshal(data, &e)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	} else if ok {
		return errors.New(wantEntry)
	} else if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w; %s, on one line", err, wantEntry)
	} else if errors.Is(err, errText) {
		return err
	} else if err != nil {
		return fmt.Errorf("expected the output length to be a number: %w", err)
	}

	var p prompt
	switch {
	case len(e.Messages) > 0:
		if p, err = e.chat(); err != nil {
			return err
		}
	case e.Prompt != "":
		p.turns = []turn{{question: string(e.Prompt)}}
	case e.Conversations != nil:
		if p, err = e.shareGPT(f.maxTurns); err != nil {
			return err
		} else if p.turns == nil {
			f.skipped++
			return nil
		}
	default:
		return errors.New(wantEntry + " that is not empty")
	}
	if length := cmp.Or(e.OutputTokens, e.OutputLength, e.MaxCompletionTokens, e.MaxTokens); length != "" {
		n, _ := length.Float64() // A number too large is infinite.
		if n < 1 || n > trace.MaxTokens || n != float64(int(n)) {
			return fmt.Errorf("the output length is %.40s; expected a whole number from 1 to %d", length, trace.MaxTokens)
		}
		for i := range p.turns {
			p.turns[i].outputTokens = int(n)
		}
	}
	f.prompts = append(f.prompts, p)
	return nil
}

// chat makes one request of the messages. An assistant's message at the end, as in
// a file for fine-tuning, gives the length of the reply.
func (e *entry) chat() (prompt, error) {
	messages := make([]openai.Message, len(e.Messages))
	for i, m := range e.Messages {
		role := strings.ToLower(strings.TrimSpace(m.Role))
		if role != "system" && role != "developer" && role != "user" && role != "assistant" {
			return prompt{}, fmt.Errorf("message %d has the role %.40q; expected system, developer, user or assistant", i+1, m.Role)
		}
		if m.Content == "" && role == "user" {
			return prompt{}, fmt.Errorf("message %d has no content; expected the user's text", i+1)
		}
		messages[i] = openai.Message{Role: role, Content: string(m.Content)}
	}
	var t turn
	last := len(messages) - 1
	if last > 0 && messages[last].Role == "assistant" {
		t.replyBytes = len(messages[last].Content)
		last--
	}
	if messages[last].Role != "user" {
		return prompt{}, errors.New("expected the messages to end with the user's, or with one reply to it")
	}
	t.question = messages[last].Content
	return prompt{messages[:last], []turn{t}}, nil
}

// shareGPT takes the user's turns, and the sizes of the replies. Long chats were
// split for publication, so many begin with a reply, which is dropped.
func (e *entry) shareGPT(maxTurns int) (prompt, error) {
	var p prompt
	for i, m := range e.Conversations {
		if m.Value == "" {
			continue
		}
		switch strings.ToLower(strings.TrimSpace(m.From)) {
		case "human", "user":
			if len(p.turns) == maxTurns {
				return p, nil
			}
			p.turns = append(p.turns, turn{question: m.Value})
		case "gpt", "chatgpt", "assistant", "model", "bing", "bard", "function_call":
			if p.turns != nil {
				p.turns[len(p.turns)-1].replyBytes += len(m.Value)
			}
		case "system":
			if p.turns == nil {
				p.before = []openai.Message{{Role: "system", Content: m.Value}}
			}
		case "tool", "observation":
		default:
			return prompt{}, fmt.Errorf("turn %d is from %.40q; expected human, gpt or system", i+1, m.From)
		}
	}
	return p, nil
}
