package perfmodel

import "slices"

// A Span names the blocks [From, To) of a prompt by their content and all that
// precedes it. It is cached and evicted whole. A span for every block gives vLLM's
// own behaviour. With one for a whole shared prefix, a request costs the same to
// simulate whatever its length.
type Span struct {
	Key      uint64
	From, To int
}

// An extent is a run of blocks in a pool: a cached span, or anonymous content
// that no other request will ask for but that takes its turn to be evicted.
type extent struct {
	key        uint64
	anonymous  bool
	blocks     int
	holders    int
	duplicate  *extent // The next one that was cached with the same key.
	prev, next *extent // Neighbours in the eviction order, while holders is 0.
}

// A lease is what one request holds in a pool.
type lease struct {
	blocks  int       // All blocks, shared ones included.
	shared  []*extent // In prompt order.
	offered int       // Leading spans that are shared or were found to be duplicates.
}

// The remains of a lease are the blocks that it did not share. They shrink from their end as they are evicted.
type remains struct {
	*extent     // Nil if there were none.
	from    int // The blocks before them.
}

// A blockPool is one tier of KV blocks. Blocks that nobody holds count as free,
// but keep their content until they are reused, least recently held first.
type blockPool struct {
	capacity int
	free     int // Blocks that nobody holds.
	blank    int // Free blocks that have no content.
	evicted  int // Blocks whose content was dropped so far.
	cached   map[uint64]*extent
	// cachesDuplicates lets a span that two requests computed be found in the second copy once the first is evicted.
	cachesDuplicates bool
	idle             extent // Sentinel of the ring of unheld extents; next is the oldest.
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

// fits reports whether a lease of so many blocks can be had, starting with hits, which match has just returned.
func (p *blockPool) fits(hits []Span, blocks int) bool {
	for _, s := range hits {
		if e := p.cached[s.Key]; e.holders > 0 {
			blocks -= e.blocks
		}
	}
	return blocks <= p.free
}

// hidesDuplicate reports whether evicting one of these spans would uncover another copy of it.
func (p *blockPool) hidesDuplicate(spans []Span) bool {
	return slices.ContainsFunc(spans, func(s Span) bool {
		e := p.cached[s.Key]
		return e != nil && e.holders == 0 && e.duplicate != nil
	})
}

// share starts the empty lease l with hits, which match has just returned.
func (p *blockPool) share(l *lease, hits []Span) {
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
}

// reclaim adds to l what is left of an earlier lease of the same request, if l reaches to where that begins.
func (p *blockPool) reclaim(l *lease, r remains) {
	if r.extent == nil || l.blocks < r.from {
		return
	}
	if usable := r.from + r.blocks - l.blocks; r.blocks > 0 && usable > 0 {
		l.blocks += usable
		p.free -= usable
		if r.blocks -= usable; r.blocks == 0 {
			r.unlink()
		}
	}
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
		oldest.blocks = 0
		if !oldest.anonymous {
			p.forget(oldest)
		}
	}
	p.evicted += p.blank - blank
	p.blank -= need
	p.free -= need
	l.blocks = blocks
	return true
}

// forget keeps e from being found.
func (p *blockPool) forget(e *extent) {
	switch before := p.cached[e.key]; {
	case before != e:
		for before.duplicate != e {
			before = before.duplicate
		}
		before.duplicate = e.duplicate
	case e.duplicate != nil:
		p.cached[e.key] = e.duplicate
	default:
		delete(p.cached, e.key)
	}
}

// publish lets others find those of l's spans that lie within its first
// computed blocks.
func (p *blockPool) publish(l *lease, spans []Span, computed int) {
	for ; l.offered < len(spans) && spans[l.offered].To <= computed; l.offered++ {
		s := spans[l.offered]
		last := p.cached[s.Key]
		if last != nil && !p.cachesDuplicates {
			continue
		}
		e := &extent{key: s.Key, blocks: s.To - s.From, holders: 1}
		l.shared = append(l.shared, e)
		if last == nil {
			p.cached[s.Key] = e
			continue
		}
		for last.duplicate != nil {
			last = last.duplicate
		}
		last.duplicate = e
	}
}

// release empties l, whose first filled blocks keep their content. Its tail is queued
// for eviction before its head, since a block is of no use without those before it.
func (p *blockPool) release(l *lease, filled int) (private remains) {
	for _, e := range l.shared {
		private.from += e.blocks
	}
	filled = max(filled, private.from)
	p.free += l.blocks - filled
	p.blank += l.blocks - filled
	if filled > private.from {
		private.extent = &extent{anonymous: true, blocks: filled - private.from}
		p.retire(private.extent)
	}
	for _, e := range slices.Backward(l.shared) {
		if e.holders--; e.holders == 0 {
			p.retire(e)
		}
	}
	*l = lease{}
	return private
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
