package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
)

const (
	replyTokens = 8
	// alternatives is how many of the likeliest tokens are compared at each position.
	alternatives = 5
	// requestTimeout allows for a first request that compiles kernels.
	requestTimeout = 10 * time.Minute
)

// A client sends the requests of a check.
type client struct {
	server *openai.Server
	page   enginepage.Endpoint
	model  openai.Model
	served func(openai.Usage)
}

// An answer is a greedy reply, with what is known of where its prompt came from.
type answer struct {
	Tokens []string `json:"tokens"`
	// Logprobs holds, for each position, the log-probabilities of the likeliest tokens.
	Logprobs []map[string]float64 `json:"top_logprobs"`

	// cached is the reply's own count of prompt tokens from any cache, or nil.
	cached *int
	// fromTier is what the server's counter of second-tier tokens grew by, or nil if it has none.
	fromTier *int
	// alone is true if the counters saw no other prompt meanwhile.
	alone bool
}

type completionRequest struct {
	Model       string  `json:"model"`
	Prompt      []int   `json:"prompt"`
	MaxTokens   int     `json:"max_tokens"`
	Temperature float64 `json:"temperature"`
	Logprobs    int     `json:"logprobs,omitempty"`

	// The rest are vLLM's extensions.
	IgnoreEOS bool            `json:"ignore_eos,omitempty"`
	TokenIDs  bool            `json:"return_tokens_as_token_ids,omitempty"`
	Transfer  json.RawMessage `json:"kv_transfer_params,omitempty"`
}

// doNotStore keeps a prompt out of vLLM's own tier, LMCache's server and in-process
// LMCache, where it would push out the prompts under test and those of users.
var doNotStore = json.RawMessage(`{"max_offload_tokens":0,"lmcache.max_offload_tokens":0,"lmcache.skip_save":true}`)

func (c *client) chooseModel(ctx context.Context, name string) error {
	models, err := c.server.Models(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(models, func(m openai.Model) bool { return name == "" || m.ID == name })
	if i < 0 {
		return fmt.Errorf("the server has no model %q; it serves %q", name, models[0].ID)
	}
	c.model = models[i]
	return nil
}

// tokenize returns the distinct tokens of a text. If the server will not say, it
// returns ids that are ordinary tokens in every common vocabulary.
func (c *client) tokenize(ctx context.Context, text string) []int {
	body, _ := json.Marshal(struct {
		Model      string `json:"model"`
		Prompt     string `json:"prompt"`
		AddSpecial bool   `json:"add_special_tokens"`
	}{Model: c.model.ID, Prompt: text})
	var reply struct{ Tokens []int }
	if answer, err := c.server.Call(ctx, "/tokenize", body); err != nil || json.Unmarshal(answer, &reply) != nil || len(reply.Tokens) == 0 {
		for id := 1000; id < 1200; id++ {
			reply.Tokens = append(reply.Tokens, id)
		}
	}
	slices.Sort(reply.Tokens)
	return slices.Compact(reply.Tokens)
}

// ask fills a with the answer to p.
func (c *client) ask(ctx context.Context, p prompt, a *answer) error {
	before, beforeErr := c.page.Fetch(ctx)
	isVLLM := c.model.OwnedBy == openai.VLLM
	err := c.complete(ctx, completionRequest{Prompt: p.tokens, MaxTokens: replyTokens, Logprobs: alternatives, IgnoreEOS: isVLLM, TokenIDs: isVLLM}, a)
	if err != nil {
		return err
	}
	if len(a.Tokens) == 0 || len(a.Logprobs) != len(a.Tokens) {
		return errors.New("the reply has no log-probabilities")
	}
	if after, err := c.page.Fetch(ctx); err == nil && beforeErr == nil {
		change, _ := after.Since(before)
		a.readCounters(change, len(p.tokens))
	}
	return nil
}

func (a *answer) readCounters(change enginepage.Change, promptTokens int) {
	for _, t := range change.ByModel() {
		for _, signal := range []*catalog.Signal{catalog.ExternalCachedTokens, catalog.ExternalHits} {
			if t.Has(signal) {
				a.fromTier, a.alone = new(int(t.Counters[signal])), int(t.Counters[catalog.PromptTokens]) <= promptTokens
				return
			}
		}
	}
}

// prefill has the server read a prompt into the GPU's cache alone.
func (c *client) prefill(ctx context.Context, tokens []int) error {
	request := completionRequest{Prompt: tokens, MaxTokens: 1}
	if c.model.OwnedBy == openai.VLLM {
		request.Transfer = doNotStore
	}
	return c.complete(ctx, request, new(answer))
}

func (c *client) complete(ctx context.Context, request completionRequest, a *answer) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request.Model = c.model.ID
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	text, err := c.server.Call(ctx, openai.Completions.Path(), body)
	if err != nil {
		return err
	}
	var reply struct {
		Choices []struct{ Logprobs answer }
	}
	if json.Unmarshal(text, &reply) != nil || len(reply.Choices) != 1 {
		return errors.New("the reply is not a completion")
	}
	*a = reply.Choices[0].Logprobs

	var stream openai.Stream
	stream.Feed(text, time.Now())
	stream.End()
	usage := cmp.Or(stream.Usage, &openai.Usage{})
	if a.cached = usage.Cached; c.served != nil {
		c.served(*usage)
	}
	return nil
}
