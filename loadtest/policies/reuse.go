package policies

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// sharedBy is the number of sessions from which a block counts as shared.
const sharedBy = 4

// reuse splits cached tokens by who had used their block.
type reuse struct {
	Cached    *int64          `json:"cached_tokens"`
	Tokens    *split[int64]   `json:"tokens"`
	Fractions *split[float64] `json:"fractions"`
}

type split[T int64 | float64] struct {
	// Intra is of the same session's earlier requests, and Cross of another's.
	Intra        T `json:"intra"`
	Cross        T `json:"cross"`
	Shared       T `json:"shared"`
	Unclassified T `json:"unclassified"`
}

// A blockUse is what the requests so far did with one block.
type blockUse struct {
	// cached counts the tokens that it supplied. intra and cross are parts of that, unless it proves to be shared.
	cached, intra, cross int64
	// sessions are the first to use it, and users is their number, or sharedBy if there are more.
	sessions [sharedBy - 1]uint32
	users    int8
}

func (u *blockUse) isUsedBy(session uint32) bool {
	return slices.Contains(u.sessions[:min(u.users, sharedBy-1)], session)
}

// sessionKey tells sessions apart. It is compared only among the first few users of one block.
// A request that names no session has one of its own.
func (q *request) sessionKey() uint32 {
	if len(q.session) == 0 {
		return ^uint32(q.number)
	}
	return crc32.ChecksumIEEE(q.session)
}

// blocksAtOnce bounds the blocks that one pass over the requests keeps in memory.
const blocksAtOnce = 400_000

func (r *run) reuse() reuse {
	if !r.reportsCached {
		return reuse{}
	}
	var cached int64
	for q := range r.successes {
		cached += int64(q.cached)
	}
	tokens := r.splitTokens(uint64(r.blockIDs/blocksAtOnce + 1))
	tokens.Unclassified = cached - tokens.Intra - tokens.Cross - tokens.Shared
	u := reuse{Cached: &cached, Tokens: &tokens}
	if all := float64(cached); all > 0 {
		u.Fractions = &split[float64]{float64(tokens.Intra) / all, float64(tokens.Cross) / all, float64(tokens.Shared) / all, float64(tokens.Unclassified) / all}
	}
	return u
}

// splitTokens deals the blocks out among some passes, since no block's part depends on another block.
func (r *run) splitTokens(passes uint64) (tokens split[int64]) {
	uses := map[uint64]blockUse{}
	for pass := range passes {
		clear(uses)
		for q := range r.successes {
			r.useBlocks(q, uses, pass, passes)
		}
		for _, u := range uses {
			if u.users == sharedBy {
				tokens.Shared += u.cached
			} else {
				tokens.Intra, tokens.Cross = tokens.Intra+u.intra, tokens.Cross+u.cross
			}
		}
	}
	return tokens
}

// useBlocks spreads a request's cached tokens over its leading blocks, and then makes its session one of their users.
func (r *run) useBlocks(q *request, uses map[uint64]blockUse, pass, passes uint64) {
	const goldenRatio = 0x9e3779b97f4a7c15 // It spreads ids that count up in any step.
	ids := make([]uint64, 0, 32)
	session, blockTokens := q.sessionKey(), int64(r.blockTokens)
	for i := range len(q.blocks) / blockIDBytes {
		id := binary.LittleEndian.Uint64(q.blocks[i*blockIDBytes:])
		if (id*goldenRatio>>32)*passes>>32 != pass {
			continue
		}
		ids = append(ids, id)
		part := min(int64(q.cached)-int64(i)*blockTokens, blockTokens)
		if part <= 0 {
			continue
		}
		u := uses[id]
		if u.cached += part; u.isUsedBy(session) {
			u.intra += part
		} else if u.users > 0 {
			u.cross += part
		}
		uses[id] = u
	}
	for _, id := range ids {
		if u := uses[id]; u.users < sharedBy && !u.isUsedBy(session) {
			if u.users++; u.users < sharedBy {
				u.sessions[u.users-1] = session
			}
			uses[id] = u
		}
	}
}
