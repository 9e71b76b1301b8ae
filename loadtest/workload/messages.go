package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"gpubooster/internal/openai"
)

func firstItemHas(list json.RawMessage, key string) bool {
	return list[0] == '[' && gjson.GetBytes(list, "0."+key).Exists()
}

func isChat(value json.RawMessage) bool { return firstItemHas(value, "role") }

func isShareGPT(value json.RawMessage) bool { return firstItemHas(value, "from") }

// withContent gives a message its content: a string, a list of parts, or null.
func withContent(m openai.Message, content json.RawMessage) (openai.Message, error) {
	if content == nil || content[0] == '"' && json.Unmarshal(content, &m.Content) == nil {
		return m, nil
	}
	var parts []struct{ Text string }
	if json.Unmarshal(content, &parts) != nil {
		return m, errors.New("expected a string, or a list of parts such as text and images")
	}
	if len(parts) == 0 {
		content = json.RawMessage("null")
	}
	var texts []string
	for _, p := range parts {
		if p.Text != "" {
			texts = append(texts, p.Text)
		}
	}
	if m.Fields == nil {
		m.Fields = openai.Fields{}
	}
	m.Content, m.Fields["content"] = strings.Join(texts, "\n"), content
	return m, nil
}

func message(fields openai.Fields) (openai.Message, error) {
	e := entry{fields: fields}
	m := openai.Message{Role: strings.ToLower(strings.TrimSpace(e.takeText("role")))}
	if m.Role == "" {
		return m, errors.New("expected a role")
	}
	content := e.take("content")
	if content == nil {
		content = fields["content"] // Beside tool calls it is null or absent.
	}
	if maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return isNull(value) }); len(fields) > 0 {
		m.Fields = fields
	}
	m, err := withContent(m, content)
	if isEmpty := m.Content == "" && isNull(m.Fields["content"]); err == nil && isEmpty && m.Role == "user" {
		err = errors.New("expected the user's text")
	}
	return m, err
}

// chat makes one request of the messages. An assistant's message at the end, as in a file for
// fine-tuning, gives the length of the reply, unless the server is to continue it.
func chat(list json.RawMessage, continuesLast bool) (prompt, error) {
	var objects []openai.Fields
	if json.Unmarshal(list, &objects) != nil || len(objects) == 0 {
		return prompt{}, errors.New("expected messages to be a JSON list of objects with a role and content")
	}
	p := oneTurn()
	for i, fields := range objects {
		m, err := message(fields)
		if err != nil {
			return prompt{}, fmt.Errorf("message %d: %w", i+1, err)
		}
		p.opening = append(p.opening, m)
	}
	if last := len(p.opening) - 1; last > 0 && p.opening[last].Role == "assistant" && !continuesLast {
		reply := p.opening[last]
		p.opening, p.turns[0].replyBytes = p.opening[:last], len(reply.Content)+len(reply.Fields["tool_calls"])
	}
	if !slices.ContainsFunc(p.opening, func(m openai.Message) bool { return !isSystem(m.Role) }) {
		return prompt{}, errors.New("expected a message beside the system prompt")
	}
	return p, nil
}

// ask adds a turn of the user's.
func (p *prompt) ask(question string) {
	if p.turns == nil {
		p.opening, question = append(p.opening, user(question)), ""
	}
	p.turns = append(p.turns, turn{question: question})
}

// questions makes a conversation of a user's turns, as MT-Bench lists them.
func questions(texts []string, maxTurns int) (p prompt) {
	for _, text := range texts {
		if text != "" && len(p.turns) < maxTurns {
			p.ask(text)
		}
	}
	return p
}

// fromShareGPT takes the user's turns, and the sizes of the replies. Long chats were
// split for publication, so many begin with a reply, which is dropped.
func fromShareGPT(list json.RawMessage, maxTurns int) (p prompt, err error) {
	var messages []struct{ From, Value string }
	if json.Unmarshal(list, &messages) != nil {
		return p, errors.New(`expected each turn to have the strings "from" and "value"`)
	}
	for i, m := range messages {
		if m.Value == "" {
			continue
		}
		switch strings.ToLower(strings.TrimSpace(m.From)) {
		case "human", "user":
			if len(p.turns) == maxTurns {
				return p, nil
			}
			p.ask(m.Value)
		case "gpt", "chatgpt", "assistant", "model", "bing", "bard", "function_call":
			if p.turns != nil {
				p.turns[len(p.turns)-1].replyBytes += len(m.Value)
			}
		case "system":
			if p.turns == nil {
				p.opening = []openai.Message{{Role: "system", Content: m.Value}}
			}
		case "tool", "observation":
		default:
			return prompt{}, fmt.Errorf("turn %d is from %.40q; expected human, gpt or system", i+1, m.From)
		}
	}
	return p, nil
}
