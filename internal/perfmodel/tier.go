package perfmodel

// A Tier is a store of KV cache behind that of the GPUs.
type Tier interface {
	// Retrieve looks up a prompt of so many tokens, and returns how many it supplies beyond those on the GPU.
	Retrieve(spans []Span, tokens, onGPU int) int
	// Store keeps a prompt that has been computed.
	Store(spans []Span, tokens int)
}

// offloading is vLLM's own tier, which deals in blocks.
type offloading struct {
	pool      *blockPool
	blockSize int
}

func (o *offloading) Retrieve(spans []Span, _, onGPU int) int {
	for len(spans) > 0 && spans[0].To*o.blockSize <= onGPU {
		spans = spans[1:]
	}
	return blocksIn(o.pool.match(spans)) * o.blockSize
}

func (o *offloading) Store(spans []Span, tokens int) { o.pool.store(spans, tokens/o.blockSize) }
