// Package openai speaks the OpenAI-compatible API of a model server: it writes
// requests, asks a server what it serves, and reads streamed replies.
package openai

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// An API is one of the two generation routes.
type API string

// The APIs.
const (
	Chat        API = "chat"
	Completions API = "completions"
)

// Path returns the API's route.
func (a API) Path() string {
	if a == Chat {
		return "/v1/chat/completions"
	}
	return "/v1/completions"
}

// A Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Text joins messages into a prompt for the completions API.
func Text(messages []Message) string {
	contents := make([]string, len(messages))
	for i, m := range messages {
		contents[i] = m.Content
	}
	return strings.Join(contents, "\n")
}

// A Template holds what all streamed requests of a client have in common.
type Template struct {
	API   API
	Model string
	// IgnoreEOS asks for replies of the full length. It is an extension.
	IgnoreEOS bool
	// NoUsage leaves out stream_options, which asks for token counts.
	NoUsage bool
	// RunningUsage asks vLLM for token counts on every chunk.
	RunningUsage bool
	// Extra fields replace ours of the same name. A null removes one.
	Extra map[string]json.RawMessage
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
	Continuous   bool `json:"continuous_usage_stats,omitempty"`
}

type request struct {
	Model         string        `json:"model"`
	Stream        bool          `json:"stream"`
	StreamOptions streamOptions `json:"stream_options,omitzero"`
	MaxTokens     int           `json:"max_tokens"`
	IgnoreEOS     bool          `json:"ignore_eos,omitempty"`
	Messages      []Message     `json:"messages,omitempty"`
	Prompt        string        `json:"prompt,omitempty"`
}

// Body returns the JSON of one request.
func (t *Template) Body(messages []Message, maxTokens int) ([]byte, error) {
	r := request{t.Model, true, streamOptions{true, t.RunningUsage}, maxTokens, t.IgnoreEOS, messages, ""}
	if t.NoUsage {
		r.StreamOptions = streamOptions{}
	}
	if t.API == Completions {
		r.Messages, r.Prompt = nil, Text(messages)
	}
	body, err := json.Marshal(r)
	if err != nil || len(t.Extra) == 0 {
		return body, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	maps.Copy(fields, t.Extra)
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return slices.Equal(value, []byte("null")) })
	return json.Marshal(fields)
}
