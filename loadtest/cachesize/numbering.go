package cachesize

// none is the block before a prompt's first.
const none = -1

// A numbering numbers blocks from 0 as it meets them. Both kinds avoid a map of
// every block, which would take several times as long as all the rest.
type numbering interface {
	of(id int64, before int32) int32
}

// byID knows a block by its id alone. Published traces count theirs up from 0.
type byID struct {
	// Both hold numbers plus 1.
	small  []int32
	others map[int64]int32
	count  int32
}

func (b *byID) of(id int64, _ int32) int32 {
	if id >= 0 && id < int64(len(b.small)) {
		if b.small[id] == 0 {
			b.count++
			b.small[id] = b.count
		}
		return b.small[id] - 1
	}
	n := b.others[id]
	if n == 0 {
		b.count++
		n, b.others[id] = b.count, b.count
	}
	return n - 1
}

// byPrefix knows a block by its id and the block before it. A prompt's new blocks
// get consecutive numbers, so only the first of them needs a place in the map.
type byPrefix struct {
	blocks   []branch
	branches map[branch]int32
}

type branch struct {
	id     int64
	before int32
}

func (b *byPrefix) of(id int64, before int32) int32 {
	key, next := branch{id, before}, int32(len(b.blocks))
	if before+1 < next && b.blocks[before+1] == key {
		return before + 1
	}
	if before+1 < next {
		if n, known := b.branches[key]; known {
			return n
		}
		b.branches[key] = next
	}
	b.blocks = append(b.blocks, key)
	return next
}
