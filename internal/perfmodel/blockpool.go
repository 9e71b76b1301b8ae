package perfmodel

import "slices"

// A Span names the blocks [From, To) of a prompt by their content and all that
// precedes it. It is cached and evicted whole. The server makes a span of every
// block, as vLLM does; a scenario makes one of a whole shared prefix, so that a
// request costs the same to simulate whatever its length.
type Span struct {
	Key      uint64
	From, To int
}

// An extent is a run of blocks in a pool: a cached span, or anonymous content
// that nobody will ask for again but that takes its turn to be evicted.
type extent struct {
	key        uint64
	anonymous  bool
	blocks     int
	holders    int
	prev, next *extent // Neighbours in the eviction order, while holders is 0.
}

// A lease is what one request holds in a pool.
type lease struct {
	blocks  int       // All blocks, shared ones included.
	shared  []*extent // In prompt order.
	offered int       // Leading spans that are shared or were found to be duplicates.
}

// A blockPool is one tier of KV blocks. Blocks that nobody holds count as free,
// but keep their content until they are reused, least recently held first.
type blockPool struct {
	capacity int
	free     int // Blocks that nobody holds.
	blank    int // Free blocks that have no content.
	evicted  int // Blocks whose content was dropped so far.
	cached   map[uint64]*extent
	idle     extent // Sentinel of the ring of unheld extents; next is the oldest.
}

func newBlockPool(capacity int) *blockPool {
	p := &blockPool{capacity: capacity, free: capacity, blank: capacity, cached: map[uint64]*extent{}}
	p.idle.prev, p.idle.next = &p.idle, &p.idle
	return p
}

// usage is the share of blocks that are held.
func (p *blockPool) usage() float64 { return float64(p.capacity-p.free) / float64(p.capacity) }

// match returns the leading spans that are cached.
func (p *blockPool) match(spans []Span) []Span {
	for i, s := range spans {
		if p.cached[s.Key] == nil {
			return spans[:i]
		}
	}
	return spans
}

// acquire fills the empty lease l with the given number of blocks, starting
// with hits, which match has just returned. If they do not fit it changes
// nothing and returns false.
func (p *blockPool) acquire(l *lease, hits []Span, blocks int) bool {
	need := blocks
	for _, s := range hits {
		if e := p.cached[s.Key]; e.holders > 0 {
			need -= e.blocks
		}
	}
	if need > p.free {
		return false
	}
	for _, s := range hits {
		e := p.cached[s.Key]
		if e.holders == 0 {
			e.unlink()
			p.free -= e.blocks
		}
		e.holders++
		l.shared = append(l.shared, e)
		l.blocks += e.blocks
	}
	l.offered = len(hits)
	return p.grow(l, blocks)
}

// grow enlarges l to the given number of blocks, evicting as needed. If they
// do not fit it changes nothing and returns false.
func (p *blockPool) grow(l *lease, blocks int) bool {
	need := blocks - l.blocks
	if need > p.free {
		return false
	}
	blank := p.blank
	for p.blank < need {
		oldest := p.idle.next
		if short := need - p.blank; oldest.anonymous && oldest.blocks > short {
			oldest.blocks -= short
			p.blank = need
			break
		}
		oldest.unlink()
		p.blank += oldest.blocks
		if !oldest.anonymous {
			delete(p.cached, oldest.key)
		}
	}
	p.evicted += p.blank - blank
	p.blank -= need
	p.free -= need
	l.blocks = blocks
	return true
}

// publish lets others find those of l's spans that lie within its first
// computed blocks. A span that another request published first stays private.
func (p *blockPool) publish(l *lease, spans []Span, computed int) {
	for ; l.offered < len(spans) && spans[l.offered].To <= computed; l.offered++ {
		if s := spans[l.offered]; p.cached[s.Key] == nil {
			e := &extent{key: s.Key, blocks: s.To - s.From, holders: 1}
			p.cached[s.Key] = e
			l.shared = append(l.shared, e)
		}
	}
}

// release empties l. Its tail is queued for eviction before its head, since a
// block is of no use without those before it.
func (p *blockPool) release(l *lease) {
	private := l.blocks
	for _, e := range l.shared {
		private -= e.blocks
	}
	if private > 0 {
		p.retire(&extent{anonymous: true, blocks: private})
	}
	for _, e := range slices.Backward(l.shared) {
		if e.holders--; e.holders == 0 {
			p.retire(e)
		}
	}
	*l = lease{}
}

// store caches a prompt of the given number of blocks without holding it. A
// prompt larger than the pool is left out. It returns how many blocks were new.
func (p *blockPool) store(spans []Span, blocks int) (written int) {
	var l lease
	if hits := p.match(spans); p.acquire(&l, hits, blocks) {
		p.publish(&l, spans, blocks)
		p.release(&l)
		return blocks - blocksIn(hits)
	}
	return 0
}

// blocksIn returns the length of consecutive spans.
func blocksIn(spans []Span) int {
	if len(spans) == 0 {
		return 0
	}
	return spans[len(spans)-1].To - spans[0].From
}

// retire puts e last in the eviction order.
func (p *blockPool) retire(e *extent) {
	e.prev, e.next = p.idle.prev, &p.idle
	e.prev.next, e.next.prev = e, e
	p.free += e.blocks
}

func (e *extent) unlink() {
	e.prev.next, e.next.prev = e.next, e.prev
	e.prev, e.next = nil, nil
}
