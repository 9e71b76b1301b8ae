package cachesize

import (
	"slices"
	"sort"

	"gpubooster/loadtest/trace"
)

// prompts are those of a trace, with their blocks numbered from 0. The limit on
// a trace's size keeps every count of blocks within 31 bits.
type prompts struct {
	all                  []prompt
	blockTokens          int
	distinct, blockCount int
	// replyBlocks sums the lengths of withReply.
	replyBlocks   int
	tokens        int64
	withoutBlocks int // Prompts of a whole block or more that name none.
}

type prompt struct {
	tokens int
	blocks []int32
	// withReply, unless nil, goes on with the blocks of the reply, which a later prompt repeats.
	withReply []int32
}

// number gives two blocks one number if an engine could reuse one for the other.
// A Mooncake id stands for the whole prefix up to its block. Other ids may stand
// for the block's own text only, so the blocks before it must be the same too.
func number(t *trace.Trace) prompts {
	p := prompts{all: make([]prompt, len(t.Requests)), blockTokens: t.BlockTokens}
	for _, r := range t.Requests {
		p.blockCount += len(r.Blocks)
		p.tokens += int64(r.InputTokens)
		if len(r.Blocks) == 0 && r.InputTokens >= t.BlockTokens {
			p.withoutBlocks++
		}
	}
	var numbers numbering = &byPrefix{branches: map[branch]int32{}}
	if t.Format == trace.Mooncake {
		numbers = &byID{small: make([]int32, 4*p.blockCount), others: map[int64]int32{}}
	}
	for i, r := range t.Requests {
		blocks, before := make([]int32, len(r.Blocks)), int32(none)
		for j, id := range r.Blocks {
			before = numbers.of(id, before)
			blocks[j], p.distinct = before, max(p.distinct, int(before)+1)
		}
		p.all[i] = prompt{tokens: r.InputTokens, blocks: blocks}
	}
	p.addReplies(t)
	return p
}

// addReplies has a request leave its reply in the cache, where the next prompt shows that reply's blocks.
func (p *prompts) addReplies(t *trace.Trace) {
	next := map[int]int{} // The request that repeats each session's reply.
	for i, r := range slices.Backward(t.Requests) {
		if later, isRepeated := next[r.Session]; isRepeated {
			computed := r.InputTokens + max(r.OutputTokens-1, 0) // The last token goes through no step.
			blocks := p.all[later].blocks
			p.all[i].withReply = blocks[:min(computed/t.BlockTokens, len(blocks))]
			p.replyBlocks += len(p.all[i].withReply)
			delete(next, r.Session)
		}
		if r.RepeatsReply && len(r.Blocks) > 0 {
			next[r.Session] = i
		}
	}
}

// chunked returns the prompts as a cache of whole chunks sees them. A chunk is
// known by its last block, and what fills no chunk is not stored.
func (p prompts) chunked(chunkTokens int) prompts {
	each := chunkTokens / p.blockTokens
	c := prompts{all: make([]prompt, len(p.all)), blockTokens: chunkTokens, distinct: p.distinct, tokens: p.tokens}
	for i, r := range p.all {
		chunks := make([]int32, min(r.tokens/chunkTokens, len(r.blocks)/each))
		for j := range chunks {
			chunks[j] = r.blocks[(j+1)*each-1]
		}
		c.all[i] = prompt{tokens: r.tokens, blocks: chunks}
		c.blockCount += len(chunks)
	}
	return c
}

type hits struct{ blocks, tokens int64 }

// A curve has the hits at each capacity in blocks, from 0 up to the least that
// gets every hit.
type curve []hits

// curve plays the prompts in order. A prompt's hits are its leading blocks that
// are cached. Then its blocks are used from last to first, so that a prefix
// outlives its continuations, as in vLLM.
func (p prompts) curve() curve {
	c, full := make(curve, p.distinct+1), 0
	s := newStack(p.distinct, p.blockCount+p.replyBlocks)
	for _, r := range p.all {
		need := 0
		for i, block := range r.blocks {
			depth, used := s.depth(block)
			if !used {
				break
			}
			need = max(need, depth)
			c[need].blocks++
			c[need].tokens += int64(min(p.blockTokens, r.tokens-i*p.blockTokens))
		}
		full = max(full, need)
		if r.withReply != nil {
			r.blocks = r.withReply
		}
		for _, block := range slices.Backward(r.blocks) {
			s.touch(block)
		}
	}
	for i := 1; i <= full; i++ {
		c[i].blocks += c[i-1].blocks
		c[i].tokens += c[i-1].tokens
	}
	return c[:full+1]
}

// full returns the least capacity that gets every hit.
func (c curve) full() int64 { return int64(len(c) - 1) }

func (c curve) at(capacity int64) hits { return c[min(capacity, c.full())] }

// reaching returns the least capacity at which hit tokens are a share of some whole.
func (c curve) reaching(share float64, whole int64) (capacity int64, reached bool) {
	i := sort.Search(len(c), func(i int) bool { return float64(c[i].tokens)/float64(whole) >= share })
	return int64(i), i < len(c)
}

// knee returns the capacity at which the curve lies furthest above the straight
// line between its ends: no more cache gains as much a block as the whole does
// on average.
func (c curve) knee() int64 {
	knee, furthest := c.full(), 0.0
	for i, h := range c {
		above := float64(h.tokens)*float64(c.full()) - float64(i)*float64(c[c.full()].tokens)
		if above > furthest {
			knee, furthest = int64(i), above
		}
	}
	return knee
}
