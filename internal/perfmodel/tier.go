package perfmodel

// A Tier is a store of KV cache behind that of the GPUs.
type Tier interface {
	// Retrieve looks up a prompt of so many tokens, and returns how many it supplies beyond those on the GPU.
	Retrieve(spans []Span, tokens, onGPU int) int
	// Store keeps a prompt that has been computed.
	Store(spans []Span, tokens int)
}

// A Cache keeps the blocks of prompts, and evicts the least recently stored. A Tier can be built on one.
type Cache struct{ pool *blockPool }

// NewCache returns an empty cache of so many blocks.
func NewCache(blocks int) Cache { return Cache{newBlockPool(blocks)} }

// Find returns how many blocks the leading spans that are cached have.
func (c Cache) Find(spans []Span) int { return blocksIn(c.pool.match(spans)) }

// Store caches a prompt of so many blocks, and returns how many of them were new.
// A prompt larger than the cache is left out.
func (c Cache) Store(spans []Span, blocks int) (written int) {
	hits := c.pool.match(spans)
	if !c.pool.fits(hits, blocks) {
		return 0
	}
	var l lease
	c.pool.share(&l, hits)
	c.pool.grow(&l, blocks)
	c.pool.publish(&l, spans, blocks)
	c.pool.release(&l, blocks)
	return blocks - blocksIn(hits)
}

// Filled returns the number of blocks that have content.
func (c Cache) Filled() int { return c.pool.capacity - c.pool.blank }

// Evicted returns the number of blocks whose content was dropped so far.
func (c Cache) Evicted() int { return c.pool.evicted }

// offloading is vLLM's own tier, which deals in blocks.
type offloading struct {
	cache     Cache
	blockSize int
}

func (o *offloading) Retrieve(spans []Span, _, onGPU int) int {
	for len(spans) > 0 && spans[0].To*o.blockSize <= onGPU {
		spans = spans[1:]
	}
	if len(spans) == 0 {
		return 0
	}
	return max((spans[0].From+o.cache.Find(spans))*o.blockSize-onGPU, 0)
}

func (o *offloading) Store(spans []Span, tokens int) { o.cache.Store(spans, tokens/o.blockSize) }
