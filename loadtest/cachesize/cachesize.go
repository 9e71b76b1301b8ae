// Package cachesize works out the hit ratio that a trace would get from one LRU
// prefix cache, at every capacity at once.
package cachesize

import (
	"fmt"
	"math"
	"slices"

	"gpubooster/internal/report"
	"gpubooster/loadtest/projection"
	"gpubooster/loadtest/trace"
)

// Schema is the version of a Result's JSON. Fields may be added within one.
const Schema = 1

// MaxCapacity is the largest capacity, in blocks, that can be asked for.
const MaxCapacity = 1_000_000_000_000

// Options say what to work out.
type Options struct {
	// Capacities are in blocks. Without any, round ones that span the curve are taken.
	Capacities []int64
	// ChunkTokens are multiples of the trace's block. Without any, it is doubled a few times.
	ChunkTokens []int64
	// BytesPerToken is the size of a token's KV cache, or 0 if it is unknown.
	BytesPerToken int64
	// Target is a token hit ratio to size the cache for, or 0.
	Target float64
}

// A Result is the answer for one trace.
type Result struct {
	Schema        int     `json:"schema"`
	Trace         Summary `json:"trace"`
	BytesPerToken int64   `json:"kv_bytes_per_token,omitempty"`
	Points        []Point `json:"points"`
	// Unlimited is the least capacity that gets every hit.
	Unlimited Point `json:"unlimited"`
	// Knee is nil, and Shares empty, if nothing is ever reused.
	Knee     *Point   `json:"knee,omitempty"`
	Shares   []Share  `json:"shares_of_best,omitempty"`
	Target   *Target  `json:"target,omitempty"`
	Chunks   []Chunk  `json:"chunks"`
	Warnings []string `json:"warnings,omitempty"`
	// Tiers is nil unless there were results to fit.
	Tiers *projection.Tiers `json:"second_tier,omitempty"`

	drawn []Point
}

// A Summary describes a trace.
type Summary struct {
	Name           string       `json:"name"`
	Format         trace.Format `json:"format"`
	Requests       int          `json:"requests"`
	Seconds        float64      `json:"duration_seconds"`
	InputTokens    int64        `json:"input_tokens"`
	BlockTokens    int          `json:"block_tokens"`
	Blocks         int          `json:"blocks"`
	DistinctBlocks int          `json:"distinct_blocks"`
}

// A Point is one capacity and its hits.
type Point struct {
	CapacityBlocks int64    `json:"capacity_blocks"`
	CapacityTokens int64    `json:"capacity_tokens"`
	CapacityBytes  *float64 `json:"capacity_bytes,omitempty"`
	HitBlocks      int64    `json:"hit_blocks"`
	HitTokens      int64    `json:"hit_tokens"`
	BlockHitRatio  float64  `json:"block_hit_ratio"`
	TokenHitRatio  float64  `json:"token_hit_ratio"`
}

// A Share is the least capacity that gets a share of all possible hit tokens.
type Share struct {
	Share float64 `json:"share"`
	Point
}

// A Target is a token hit ratio, with the least capacity that reaches it if any does.
type Target struct {
	Ratio float64 `json:"token_hit_ratio"`
	Point *Point  `json:"point,omitempty"`
}

// A Chunk has the hits of a cache that stores only whole chunks of one size.
type Chunk struct {
	Tokens int64 `json:"chunk_tokens"`
	// HitTokens and TokenHitRatio are those of unlimited capacity.
	HitTokens     int64   `json:"hit_tokens"`
	TokenHitRatio float64 `json:"token_hit_ratio"`
	// AtKnee is the token hit ratio with the knee's capacity in tokens.
	AtKnee float64 `json:"token_hit_ratio_at_knee"`
}

// Analyze sizes a cache for t, which the result and any error call by name.
func Analyze(name string, t *trace.Trace, o Options) (*Result, error) {
	p := number(t)
	if p.blockCount == 0 {
		return nil, fmt.Errorf("%s has no block ids, so it does not say which prompts share a prefix; use a prompt file, or a trace with hash_ids on each line", name)
	}
	if err := o.check(t.BlockTokens); err != nil {
		return nil, err
	}
	r := &Result{Schema: Schema, BytesPerToken: o.BytesPerToken, Trace: Summary{
		Name: name, Format: t.Format, Requests: len(t.Requests), Seconds: t.Requests[len(t.Requests)-1].At.Seconds(),
		InputTokens: p.tokens, BlockTokens: t.BlockTokens, Blocks: p.blockCount, DistinctBlocks: p.distinct,
	}}
	if p.withoutBlocks > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("No block ids in %s, counted as misses that take no room.", report.Plural(p.withoutBlocks, "request")))
	}
	if t.Estimated > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("No server counted the tokens of %s, so they are estimated from bytes.", report.Plural(t.Estimated, "request")))
	}
	c := p.curve()
	r.readCurve(c, o)

	if len(o.ChunkTokens) == 0 {
		for size := int64(t.BlockTokens); size <= max(16*int64(t.BlockTokens), 2048); size *= 2 {
			o.ChunkTokens = append(o.ChunkTokens, size)
		}
	}
	kneeTokens := c.knee() * int64(t.BlockTokens)
	for _, size := range o.ChunkTokens {
		chunked := p.chunked(int(size)).curve()
		best := chunked.at(chunked.full()).tokens
		r.Chunks = append(r.Chunks, Chunk{size, best, r.ratio(best), r.ratio(chunked.at(kneeTokens / size).tokens)})
	}
	return r, nil
}

func (o Options) check(blockTokens int) error {
	const mostChunkSizes = 100
	for _, capacity := range o.Capacities {
		if capacity < 0 || capacity > MaxCapacity {
			return fmt.Errorf("a capacity must be from 0 to %s blocks", report.Number(MaxCapacity))
		}
	}
	if len(o.ChunkTokens) > mostChunkSizes {
		return fmt.Errorf("at most %d chunk sizes can be compared at once", mostChunkSizes)
	}
	for _, size := range o.ChunkTokens {
		if size <= 0 || size > trace.MaxTokens || size%int64(blockTokens) != 0 {
			return fmt.Errorf("a trace with blocks of %d tokens cannot show a chunk of %d; use a multiple of %[1]d, up to %[3]d", blockTokens, size, trace.MaxTokens)
		}
	}
	return nil
}

func (r *Result) readCurve(c curve, o Options) {
	r.Unlimited = r.point(c, c.full())
	if len(o.Capacities) == 0 {
		o.Capacities = roundCapacities(c.full())
	}
	for _, capacity := range o.Capacities {
		r.Points = append(r.Points, r.point(c, capacity))
	}
	if o.Target > 0 {
		r.Target = &Target{Ratio: o.Target}
		if capacity, reached := c.reaching(o.Target, r.Trace.InputTokens); reached {
			r.Target.Point = new(r.point(c, capacity))
		}
	}
	if c.full() == 0 {
		return
	}
	r.Knee = new(r.point(c, c.knee()))
	for _, share := range []float64{0.5, 0.9, 0.95, 0.99} {
		capacity, _ := c.reaching(share, r.Unlimited.HitTokens)
		r.Shares = append(r.Shares, Share{share, r.point(c, capacity)})
	}
	const steps, decades = 120, 3
	for i := range steps + 1 {
		capacity := math.Ceil(float64(c.full()) * math.Pow(10, decades*float64(i-steps)/steps))
		r.drawn = append(r.drawn, r.point(c, int64(capacity)))
	}
	r.drawn = slices.CompactFunc(r.drawn, func(a, b Point) bool { return a.CapacityBlocks == b.CapacityBlocks })
}

// roundCapacities returns the last few of 1, 2, 5, 10, 20... up to the first that reaches full.
func roundCapacities(full int64) (all []int64) {
	const most = 9
	for power := int64(1); ; power *= 10 {
		for _, factor := range []int64{1, 2, 5} {
			if all = append(all, factor*power); factor*power >= full {
				return all[max(len(all)-most, 0):]
			}
		}
	}
}

func (r *Result) point(c curve, capacity int64) Point {
	h := c.at(capacity)
	p := Point{
		CapacityBlocks: capacity, CapacityTokens: capacity * int64(r.Trace.BlockTokens), HitBlocks: h.blocks, HitTokens: h.tokens,
		BlockHitRatio: float64(h.blocks) / float64(r.Trace.Blocks), TokenHitRatio: r.ratio(h.tokens),
	}
	if r.BytesPerToken > 0 {
		p.CapacityBytes = new(float64(p.CapacityTokens) * float64(r.BytesPerToken))
	}
	return p
}

func (r *Result) ratio(tokens int64) float64 { return float64(tokens) / float64(r.Trace.InputTokens) }
