package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpubooster/internal/openai"
	"gpubooster/internal/report"
	"gpubooster/loadtest/textfile"
	"gpubooster/loadtest/trace"
)

// promptColumns are where a prompt is sought, in this order.
var promptColumns = []string{"messages", "prompt", "conversations", "instruction", "question", "query", "text", "input"}

// lengthColumns are where the length of a reply is sought, in this order.
var lengthColumns = []string{"output_tokens", "output_length", "max_completion_tokens", "max_tokens"}

// requestColumns are those of a data set that are fields of a request.
var requestColumns = []string{
	"temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty", "seed", "n", "stop",
	"min_tokens", "ignore_eos", "logprobs", "top_logprobs", "logit_bias", "tools", "tool_choice", "parallel_tool_calls",
	"response_format", "structured_outputs", "reasoning_effort", "chat_template_kwargs", "priority", "cache_salt",
	"dimensions", "encoding_format", "top_n",
}

// An entry is a line, list item or row of a prompt file. Reading a field takes it out.
type entry struct {
	fields openai.Fields
	// isRow says that it is from a table.
	isRow bool
	// isRequest says that it is written as a request's body, so that every field is for the server.
	isRequest bool
	api       openai.API
}

// find returns the key that has a name, however it is spelled, or "". A null is as good as absent.
func (e *entry) find(name string) string {
	if value, isThere := e.fields[name]; isThere && !isNull(value) {
		return name
	}
	for key, value := range e.fields {
		if textfile.IsSameName(key, name) && !isNull(value) {
			return key
		}
	}
	return ""
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// take removes a field and returns it, or nil.
func (e *entry) take(name string) json.RawMessage {
	key := e.find(name)
	if key == "" {
		return nil
	}
	value := e.fields[key]
	delete(e.fields, key)
	return value
}

// takeText returns the first of the fields that is a string with text.
func (e *entry) takeText(names ...string) (text string) {
	for _, name := range names {
		if json.Unmarshal(e.fields[e.find(name)], &text) == nil && text != "" {
			e.take(name)
			break
		}
	}
	return text
}

// unwrapBatch replaces a line of OpenAI's batch format by its body.
func (e *entry) unwrapBatch() error {
	body := e.fields[e.find("body")]
	isBatch := e.find("url") != "" || e.find("custom_id") != ""
	if isNull(body) || body[0] != '{' || !isBatch {
		return nil
	}
	url := e.takeText("url")
	if e.api = openai.APIOf(url); url != "" && e.api == "" {
		return fmt.Errorf("the url is %.40q; expected that of chat completions, completions, embeddings or rerank", url)
	}
	e.fields, e.isRequest = nil, true
	return json.Unmarshal(body, &e.fields)
}

// prompt reads the named column, or else the first of promptColumns. The prompt
// has no turns if the entry holds nothing to send.
func (e *entry) prompt(column string, maxTurns int) (p prompt, err error) {
	name, value, err := e.takePrompt(column)
	if err != nil || value == nil {
		return p, err
	}
	var texts []string
	isList := value[0] == '[' && json.Unmarshal(value, &texts) == nil
	if e.isRow && value[0] != '"' && value[0] != '[' && value[0] != '{' {
		value = jsonString(string(value))
	}
	switch {
	case name == "query" && e.find("documents") != "":
		p, err = e.rerank(value)
	case name == "input" && isList:
		e.api, p = openai.Embeddings, inputs(texts)
	case isList && name == "prompt" && len(texts) > 1:
		err = errors.New("expected one prompt, found a list of them; give each an entry of its own")
	case isList:
		p = questions(texts, maxTurns)
	case isShareGPT(value):
		p, err = fromShareGPT(value, maxTurns)
	case name == "messages" || isChat(value):
		p, err = chat(value, string(e.fields["continue_final_message"]) == "true")
	default:
		p, err = e.plain(name, value)
	}
	isBody := slices.Contains([]string{"messages", "prompt"}, name) && column == "" || e.api != ""
	e.isRequest = e.isRequest || isBody && !e.isRow
	return p, err
}

// takePrompt returns no value for a row in which the prompt's cell is empty.
func (e *entry) takePrompt(column string) (name string, value json.RawMessage, err error) {
	names := promptColumns
	if column != "" {
		names = []string{column}
	}
	for _, name := range names {
		if value := e.take(name); value != nil {
			return strings.ToLower(name), value, nil
		}
	}
	keys := slices.Sorted(maps.Keys(e.fields))
	if slices.ContainsFunc(keys, func(key string) bool { return isAmong(key, names) }) {
		return "", nil, nil
	}
	return "", nil, fmt.Errorf("expected %s; found %.200q", wantColumn(column), report.List(keys, 12))
}

func isAmong(key string, names []string) bool { return textfile.IndexOfName(names, key) >= 0 }

func wantColumn(column string) string {
	if column != "" {
		return fmt.Sprintf("the column %q", column)
	}
	return "one of " + strings.Join(promptColumns, ", ") + ", or another name in --prompt-column"
}

// plain makes a prompt of one text. An instruction comes with the other columns of Alpaca or Dolly.
func (e *entry) plain(name string, value json.RawMessage) (prompt, error) {
	m, err := withContent(user(""), value)
	if err != nil {
		return prompt{}, fmt.Errorf("%s: %w", name, err)
	}
	if strings.TrimSpace(m.Content) == "" && m.Fields == nil {
		return prompt{}, nil
	}
	p := oneTurn(m)
	if name == "instruction" {
		if input := e.takeText("input", "context"); input != "" {
			p.opening[0].Content += "\n\n" + input
		}
		p.turns[0].replyBytes = len(e.takeText("output", "response"))
	}
	if system := e.takeText("system", "system_prompt"); system != "" {
		p.opening = slices.Insert(p.opening, 0, openai.Message{Role: "system", Content: system})
	}
	return p, nil
}

func inputs(texts []string) (p prompt) {
	for _, text := range texts {
		p.opening = append(p.opening, user(text))
	}
	if len(texts) == 0 {
		return p
	}
	return oneTurn(p.opening...)
}

func (e *entry) rerank(query json.RawMessage) (prompt, error) {
	var text string
	var documents []string
	if json.Unmarshal(query, &text) != nil || json.Unmarshal(e.take("documents"), &documents) != nil || len(documents) == 0 {
		return prompt{}, errors.New("expected query to be a string, and documents a list of strings")
	}
	e.api = openai.Rerank
	return inputs(append([]string{text}, documents...)), nil
}

// outputTokens returns the length of the reply, or 0 if the entry gives none.
func (e *entry) outputTokens() (int, error) {
	var first json.RawMessage
	for _, name := range lengthColumns {
		if value := e.take(name); first == nil {
			first = value
		}
	}
	if first == nil {
		return 0, nil
	}
	var length json.Number
	if json.Unmarshal(first, &length) != nil {
		return 0, fmt.Errorf("expected the output length to be a number, found %.40q", strings.Trim(string(first), `"`))
	}
	n, _ := length.Float64() // A number too large is infinite.
	if n < 1 || n > trace.MaxTokens || n != float64(int(n)) {
		return 0, fmt.Errorf("the output length is %.40s; expected a whole number from 1 to %d", length, trace.MaxTokens)
	}
	return int(n), nil
}

// requestFields returns the remaining fields that go to the server, and adds the names of the others to unsent.
func (e *entry) requestFields(unsent map[string]bool) (sent openai.Fields) {
	// A reply must be streamed to be timed.
	e.take("stream")
	e.take("stream_options")
	// Clients such as OpenAI's merge extra_body into the request.
	var extra openai.Fields
	if e.isRequest && json.Unmarshal(e.fields["extra_body"], &extra) == nil {
		e.take("extra_body")
		maps.Copy(e.fields, extra)
	}
	for name, value := range e.fields {
		switch {
		case isNull(value):
			continue
		case e.isRequest:
		case isAmong(name, requestColumns):
			name, value = requestColumns[textfile.IndexOfName(requestColumns, name)], unquoted(value)
		default:
			unsent[name] = true
			continue
		}
		if sent == nil {
			sent = openai.Fields{}
		}
		sent[name] = value
	}
	return sent
}

// unquoted returns the list or object that a string holds, as data sets store tools, or else the value itself.
func unquoted(value json.RawMessage) json.RawMessage {
	var text string
	if json.Unmarshal(value, &text) == nil && strings.IndexAny(text, "[{") == 0 && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return value
}
