package perfmodel

import "time"

// Routing is how a request's engine is chosen within a pool.
type Routing int

// The kinds of routing.
const (
	// FewestHeld picks the engine with the fewest requests, running or waiting.
	FewestHeld Routing = iota
	// InTurn is round robin.
	InTurn
	// ByPrefix picks by the key of the first span, so that prompts that begin alike meet the same cache.
	// It is FewestHeld for a request that has no span, or whose prompt is already computed.
	ByPrefix
)

// A member is an engine with the times of its batch under way. That ends never if it is idle.
type member struct {
	*Engine
	busySince, busyUntil time.Duration
}

// A pool is engines behind one router.
type pool struct {
	members []member
	routing Routing
	turns   int
}

func (p *pool) choose(r *Request) *member {
	switch {
	case p.routing == InTurn:
		next := &p.members[p.turns%len(p.members)]
		p.turns++
		return next
	case p.routing == ByPrefix && len(r.Spans) > 0 && r.stage != handedOver:
		return &p.members[r.Spans[0].Key%uint64(len(p.members))]
	}
	least := &p.members[0]
	for i := range p.members {
		if p.members[i].Held() < least.Held() {
			least = &p.members[i]
		}
	}
	return least
}
