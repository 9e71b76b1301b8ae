package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"

	"gpubooster/internal/perfmodel"
)

// params is the body of a request to any of the POST routes. Fields that would
// only steer sampling are ignored.
type params struct {
	Model               string    `json:"model"`
	Prompt              prompt    `json:"prompt"`
	Messages            []message `json:"messages"`
	MaxTokens           *int      `json:"max_tokens"`
	MaxCompletionTokens *int      `json:"max_completion_tokens"`
	MinTokens           int       `json:"min_tokens"`
	IgnoreEOS           bool      `json:"ignore_eos"`
	N                   *int      `json:"n"`
	CacheSalt           string    `json:"cache_salt"`
	// Logprobs is a count on the completions route. On the chat route it is a switch, which is ignored.
	Logprobs json.RawMessage `json:"logprobs"`
	Transfer struct {
		MaxOffloadTokens *int `json:"max_offload_tokens"`
	} `json:"kv_transfer_params"`
	Stream        bool `json:"stream"`
	StreamOptions *struct {
		IncludeUsage         bool `json:"include_usage"`
		ContinuousUsageStats bool `json:"continuous_usage_stats"`
	} `json:"stream_options"`
}

// A prompt is the tokens of a completion request.
type prompt []uint32

// UnmarshalJSON takes text or token ids, bare or as a batch of one.
func (p *prompt) UnmarshalJSON(data []byte) error {
	var batch []json.RawMessage
	if json.Unmarshal(data, &batch) == nil && len(batch) == 1 && (batch[0][0] == '"' || batch[0][0] == '[') {
		data = batch[0]
	}
	var text string
	if json.Unmarshal(data, &text) == nil {
		*p = tokenize(text)
	} else if json.Unmarshal(data, (*[]uint32)(p)) != nil {
		return errors.New("prompt must be one string or one list of token ids")
	}
	return nil
}

type message struct {
	Role    string  `json:"role"`
	Content content `json:"content"`
}

// content is the text of a chat message.
type content string

// UnmarshalJSON takes a string or a list of parts.
func (c *content) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(c)) == nil {
		return nil
	}
	var parts []struct {
		Text string `json:"text"`
	}
	if json.Unmarshal(data, &parts) != nil {
		return errors.New("content must be a string or a list of parts")
	}
	var text strings.Builder
	for _, part := range parts {
		text.WriteString(part.Text + "\n")
	}
	*c = content(text.String())
	return nil
}

// chatTokens applies the chat template: two tokens around each message, and one
// that opens the reply.
func chatTokens(messages []message) []uint32 {
	if len(messages) == 0 {
		return nil
	}
	var text strings.Builder
	for _, m := range messages {
		fmt.Fprintf(&text, "%.8s %s <end> ", cmp.Or(m.Role, "user"), m.Content)
	}
	fmt.Fprintf(&text, "%.8s", "assistant")
	return tokenize(text.String())
}

// maxBodyBytes leaves room for a prompt of a million tokens.
const maxBodyBytes = 32 * mib

// readParams decodes a request's body and checks the model that it asks for.
func readParams(w http.ResponseWriter, r *http.Request, model string) (params, *apiError) {
	var p params
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&p); err != nil {
		return p, badRequest("", "The request body is not valid: "+err.Error())
	}
	if p.Model != "" && p.Model != model {
		return p, &apiError{Message: "The model `" + p.Model + "` does not exist.", Type: "NotFoundError", Param: new("model"), Code: http.StatusNotFound}
	}
	return p, nil
}

// defaultCompletionTokens is max_tokens for a completion that gives none. A chat
// may fill the model's length.
const defaultCompletionTokens = 16

// naturalLengths is where the simulated model would stop of its own accord.
var naturalLengths = Lengths{Median: 200, Spread: 0.6}

// A generation is a request for the engine, with a digest of its whole prompt.
type generation struct {
	perfmodel.Request
	digest uint64
}

// request checks p as vLLM would and settles the reply, whose natural length
// depends on the seed and the prompt alone.
func (p params) request(a api, c ServerConfig) (*generation, *apiError) {
	tokens, field := []uint32(p.Prompt), "prompt"
	if a == chatAPI {
		tokens, field = chatTokens(p.Messages), "messages"
	}
	room := c.MaxModelLen - len(tokens)
	maxTokens := max(1, room)
	if asked := cmp.Or(p.MaxCompletionTokens, p.MaxTokens); asked != nil {
		maxTokens = *asked
	} else if a == completionAPI {
		maxTokens = defaultCompletionTokens
	}
	switch {
	case len(tokens) == 0:
		return nil, badRequest(field, "The "+field+" cannot be empty.")
	case p.N != nil && *p.N != 1:
		return nil, badRequest("n", "The simulator supports only n=1.")
	case p.StreamOptions != nil && !p.Stream:
		return nil, badRequest("stream_options", "Stream options can only be defined when `stream=True`.")
	case maxTokens < 1:
		return nil, badRequest("max_tokens", fmt.Sprintf("max_tokens must be at least 1, got %d.", maxTokens))
	case maxTokens > room:
		return nil, badRequest("input_tokens", fmt.Sprintf(
			"This model's maximum context length is %d tokens. However, you requested %d output tokens and your prompt contains %d input tokens.",
			c.MaxModelLen, maxTokens, len(tokens)))
	case p.MinTokens < 0 || p.MinTokens > maxTokens:
		return nil, badRequest("min_tokens", fmt.Sprintf("min_tokens must be from 0 to max_tokens=%d, got %d.", maxTokens, p.MinTokens))
	}

	spans, digest := hashPrompt(tokens, p.CacheSalt, c.BlockSize)
	r := &generation{perfmodel.Request{PromptTokens: len(tokens), Spans: spans, OutputTokens: maxTokens, IsCutShort: true}, digest}
	r.SkipsTier = p.Transfer.MaxOffloadTokens != nil && *p.Transfer.MaxOffloadTokens == 0
	natural := max(p.MinTokens, naturalLengths.draw(rand.New(rand.NewPCG(c.Seed, digest)), maxTokens))
	if !p.IgnoreEOS && natural < maxTokens {
		r.OutputTokens, r.IsCutShort = natural, false
	}
	return r, nil
}
