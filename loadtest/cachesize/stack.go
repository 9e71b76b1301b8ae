package cachesize

import "math/bits"

// A stack orders blocks by their last use, as an LRU cache of unlimited size
// would. A cache of n blocks holds exactly the top n, so one stack answers for
// every capacity.
//
// Uses are numbered from 1. A block's depth is the number of uses since its last,
// less those that a later use of the same block has made stale.
type stack struct {
	last []int32 // By block, or 0 before its first use.
	now  int32
	// stale has a bit for each use, and sums is a Fenwick tree of its words' counts.
	stale      []uint64
	sums       []int32
	staleCount int32
}

func newStack(blocks, uses int) *stack {
	words := uses/64 + 1
	return &stack{last: make([]int32, blocks), stale: make([]uint64, words), sums: make([]int32, words+1)}
}

// depth returns the least capacity that holds the block now, if it was ever used.
func (s *stack) depth(block int32) (depth int, used bool) {
	use := s.last[block]
	if use == 0 {
		return 0, false
	}
	staleBefore := int32(bits.OnesCount64(s.stale[use/64] & (1<<(use%64) - 1)))
	for i := use / 64; i > 0; i -= i & -i {
		staleBefore += s.sums[i]
	}
	return int(s.now - use + 1 - (s.staleCount - staleBefore)), true
}

// touch moves the block to the top.
func (s *stack) touch(block int32) {
	if use := s.last[block]; use != 0 {
		s.stale[use/64] |= 1 << (use % 64)
		s.staleCount++
		for i := int(use/64) + 1; i < len(s.sums); i += i & -i {
			s.sums[i]++
		}
	}
	s.now++
	s.last[block] = s.now
}
