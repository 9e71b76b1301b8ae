// Package verify finds out whether a server's second cache tier changes its answers.
//
// No counter shows a corrupt cache, so each of a few long prompts is asked three
// times: cold, again from the GPU's cache, and again once other prompts have evicted
// that copy. The second answer shows how much ordinary numeric noise moves an answer.
// The third must not move much further, and must be proved to come from the tier.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"golang.org/x/sync/errgroup"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
)

// Options say which server to verify.
type Options struct {
	Server *openai.Server
	// Page is where the server's metrics are. It need not answer.
	Page enginepage.Endpoint
	// Model is the name to ask for. If it is empty, the server's first is taken.
	Model string
	// ChunkTokens is the unit in which the tier stores, or 0 for LMCache's default.
	ChunkTokens int
	// GPUCacheTokens is the size of one engine's KV cache, or 0 to read it from the page.
	GPUCacheTokens int
	// Served, unless nil, is told of each reply. Several calls can run at once.
	Served func(openai.Usage)
}

// Load is the work that a check gives to a server.
type Load struct {
	Requests     int `json:"requests"`
	PromptTokens int `json:"prompt_tokens"`
	// EvictingTokens is the part of PromptTokens that only empties the GPU's cache.
	EvictingTokens int `json:"evicting_tokens"`
}

func (l Load) String() string {
	return fmt.Sprintf("%d requests with %d prompt tokens, at most %d at a time; %d of those tokens evict the GPU's prefix cache",
		l.Requests, l.PromptTokens, evictingStreams, l.EvictingTokens)
}

const (
	defaultChunkTokens = 256
	// evictingShare leaves a margin over the size of the GPU's cache.
	evictingShare   = 1.1
	evictingStreams = 4
	// longestEvictingPrompt keeps the cost of attention, which grows with the square, low.
	longestEvictingPrompt = 2048
)

// A Check is one verification that has been planned and has generated nothing yet.
type Check struct {
	client
	prompts    []prompt
	vocabulary []int
	random     *rand.Rand
	// evicting holds the length of each prompt that evicts the GPU's cache.
	evicting []int
}

// Prepare asks the server for its model and its cache size, and draws the prompts.
func Prepare(ctx context.Context, opts Options) (*Check, error) {
	c := &Check{server: new(*opts.Server), page: opts.Page, served: opts.Served, random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))}
	// Each data-parallel engine has caches of its own, so all requests go to the first.
	c.server.Header = c.server.Header.Clone()
	c.server.Header.Set("X-data-parallel-rank", "0")
	if err := c.chooseModel(ctx, opts.Model); err != nil {
		return nil, err
	}

	page, _ := opts.Page.Fetch(ctx) // Without it, cached_tokens and the options have to do.
	cache := page.CacheConfig()
	capacity := cmp.Or(opts.GPUCacheTokens, cache.EngineTokens)
	if capacity == 0 {
		return nil, errors.New("the server's metrics do not give the size of its KV cache; give --kv-cache-tokens, which vLLM logs at start as \"KV cache size\"")
	}
	longest := min(cmp.Or(c.model.MaxLength, capacity), capacity) - replyTokens - 1
	chunk := roundUp(cmp.Or(opts.ChunkTokens, defaultChunkTokens), max(1, cache.BlockTokens))

	var err error
	c.vocabulary = c.tokenize(ctx, passage)
	if c.prompts, err = c.drawPrompts(chunk, longest); err != nil {
		return nil, err
	}
	if !cache.PrefixCachingOff {
		length := min(longest, longestEvictingPrompt)
		for left := int(evictingShare * float64(capacity)); left > 0; left -= length {
			c.evicting = append(c.evicting, length)
		}
	}
	return c, nil
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// Load returns what Run will send.
func (c *Check) Load() Load {
	const timesAsked = 3
	l := Load{Requests: timesAsked*(len(c.prompts)+1) + len(c.evicting), PromptTokens: timesAsked * markerTokens}
	for _, length := range c.evicting {
		l.EvictingTokens += length
	}
	for _, p := range c.prompts {
		l.PromptTokens += timesAsked * len(p.tokens)
	}
	l.PromptTokens += l.EvictingTokens
	return l
}

// Run asks the prompts and judges the answers. A request that fails gives the verdict NotChecked.
func (c *Check) Run(ctx context.Context) Result {
	result, err := c.run(ctx)
	if err != nil {
		return Failed(err)
	}
	return result
}

func (c *Check) run(ctx context.Context) (Result, error) {
	// The marker is too short for LMCache to store, and is asked last. Once the GPU
	// has forgotten it, it has forgotten the prompts before it too.
	marker := prompt{tokens: c.drawTokens(markerTokens)}
	trials := make([]trial, len(c.prompts)+1)
	for i, p := range append(c.prompts, marker) {
		t := &trials[i]
		t.prompt = p
		for _, a := range []*answer{&t.cold, &t.control} {
			if err := c.ask(ctx, p, a); err != nil {
				return Result{}, err
			}
		}
	}
	if err := c.evict(ctx); err != nil {
		return Result{}, err
	}
	for i := range trials {
		if err := c.ask(ctx, trials[i].prompt, &trials[i].restored); err != nil {
			return Result{}, err
		}
	}
	return judge(trials[:len(c.prompts)], trials[len(c.prompts)]), nil
}

func (c *Check) evict(ctx context.Context) error {
	var drawing sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(evictingStreams)
	for _, length := range c.evicting {
		group.Go(func() error {
			drawing.Lock()
			tokens := c.drawTokens(length)
			drawing.Unlock()
			return c.prefill(ctx, tokens)
		})
	}
	return group.Wait()
}
