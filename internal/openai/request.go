// Package openai speaks the OpenAI-compatible API of a model server: it writes
// requests, asks a server what it serves, and reads streamed replies.
package openai

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// An API is one of the routes that run a model.
type API string

// The APIs.
const (
	Chat        API = "chat"
	Completions API = "completions"
	Embeddings  API = "embeddings"
	Rerank      API = "rerank"
)

// versionPrefix is what comes before a route on most servers.
const versionPrefix = "/v1"

// Path returns the API's route.
func (a API) Path() string {
	if a == Chat {
		return versionPrefix + "/chat/completions"
	}
	return versionPrefix + "/" + string(a)
}

// IsPooling reports whether the API only reads its input, and generates no tokens.
func (a API) IsPooling() bool { return a == Embeddings || a == Rerank }

// APIOf returns the API that a path or URL ends in, with or without /v1, or "" if there is none.
func APIOf(path string) API {
	for _, api := range []API{Chat, Completions, Embeddings, Rerank} {
		if strings.HasSuffix(path, strings.TrimPrefix(api.Path(), versionPrefix)) {
			return api
		}
	}
	return ""
}

// Fields are members of a JSON object, kept as they were written.
type Fields map[string]json.RawMessage

// A Message is one turn of a conversation. For Embeddings it is one input. For
// Rerank the first is the query, and the others are the documents.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
	// Fields holds the message's other members, such as tool calls. If its content is
	// not a string, as with images, that is here too, and Content has only its text.
	Fields Fields `json:"-"`
}

// Text joins messages into a prompt for the completions API.
func Text(messages []Message) string { return strings.Join(contents(messages), "\n") }

func contents(messages []Message) []string {
	all := make([]string, len(messages))
	for i, m := range messages {
		all[i] = m.Content
	}
	return all
}

// A Template holds what all requests of a client have in common.
type Template struct {
	API   API
	Model string
	// IgnoreEOS asks for replies of the full length. It is an extension.
	IgnoreEOS bool
	// NoUsage leaves out stream_options, which asks for token counts.
	NoUsage bool
	// RunningUsage asks vLLM for token counts on every chunk.
	RunningUsage bool
	// MaxCompletionTokens gives the limit of a reply under that name, and not as max_tokens.
	MaxCompletionTokens bool
	// Pinned names the fields that a request's own cannot replace.
	Pinned []string
	// Extra fields replace all others of the same name. A null removes one.
	Extra Fields
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
	Continuous   bool `json:"continuous_usage_stats,omitempty"`
}

type request struct {
	Model               string        `json:"model"`
	Stream              bool          `json:"stream,omitempty"`
	StreamOptions       streamOptions `json:"stream_options,omitzero"`
	MaxTokens           int           `json:"max_tokens,omitempty"`
	MaxCompletionTokens int           `json:"max_completion_tokens,omitempty"`
	IgnoreEOS           bool          `json:"ignore_eos,omitempty"`
	Messages            []Message     `json:"messages,omitempty"`
	Prompt              string        `json:"prompt,omitempty"`
	Input               []string      `json:"input,omitempty"`
	Query               string        `json:"query,omitempty"`
	Documents           []string      `json:"documents,omitempty"`
}

// Body returns the JSON of one request. own holds fields of this request alone, and may be nil.
func (t *Template) Body(messages []Message, maxTokens int, own Fields) ([]byte, error) {
	r := request{Model: t.Model}
	switch t.API {
	case Embeddings:
		r.Input = contents(messages)
	case Rerank:
		if len(messages) < 2 {
			return nil, errors.New("a rerank request needs a query and a document")
		}
		r.Query, r.Documents = messages[0].Content, contents(messages[1:])
	case Completions:
		r.Prompt = Text(messages)
		t.askForStream(&r, maxTokens)
	default:
		r.Messages = messages
		t.askForStream(&r, maxTokens)
	}
	body, err := json.Marshal(r)
	hasRichMessage := slices.ContainsFunc(r.Messages, func(m Message) bool { return len(m.Fields) > 0 })
	if err != nil || len(t.Extra)+len(own) == 0 && !hasRichMessage {
		return body, err
	}

	var fields Fields
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	if hasRichMessage {
		if fields["messages"], err = withMessageFields(fields["messages"], messages); err != nil {
			return nil, err
		}
	}
	for name, value := range own {
		if !slices.Contains(t.Pinned, name) {
			fields[name] = value
		}
	}
	maps.Copy(fields, t.Extra)
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	return json.Marshal(fields)
}

func (t *Template) askForStream(r *request, maxTokens int) {
	r.Stream, r.IgnoreEOS = true, t.IgnoreEOS
	if !t.NoUsage {
		r.StreamOptions = streamOptions{IncludeUsage: true, Continuous: t.RunningUsage}
	}
	if t.MaxCompletionTokens {
		r.MaxCompletionTokens = maxTokens
	} else {
		r.MaxTokens = maxTokens
	}
}

// withMessageFields adds each message's Fields to the JSON list of them.
func withMessageFields(list json.RawMessage, messages []Message) (json.RawMessage, error) {
	var objects []Fields
	if err := json.Unmarshal(list, &objects); err != nil {
		return nil, err
	}
	for i, m := range messages {
		maps.Copy(objects[i], m.Fields)
	}
	return json.Marshal(objects)
}

// SetsLength reports whether the extra fields take the limit of a reply out of the caller's hands.
func (t *Template) SetsLength() bool {
	return t.Extra["max_tokens"] != nil || t.Extra["max_completion_tokens"] != nil
}
